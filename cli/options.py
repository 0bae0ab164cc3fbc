"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from meritnet.protocol.clients.trust import Trust
    from meritnet.protocol.transport.broker import Broker

DEFAULT_BROKER = "mqtt://127.0.0.1:1883"


def variable_for(flag: str) -> str:
    return "MERITNET_" + flag.removeprefix("--").replace("-", "_").upper()


def option(flag: str, description: str, metavar: str | None = None, **settings: Any) -> Any:
    """An option that can also be set by its MERITNET_* variable."""
    return typer.Option(
        flag, help=description, metavar=metavar, envvar=variable_for(flag), show_envvar=False, **settings
    )


def _connection(flag: str, description: str, metavar: str) -> Any:
    return option(flag, description, metavar, show_default=False)


BrokerUrls = Annotated[
    list[str] | None,
    _connection("--broker", "mqtt://user:password@host:port or mqtts://…; repeat it for a cluster.", "URL"),
]
Network = Annotated[
    str | None, _connection("--network", "The network's name, if it is not 'default'.", "NAME")
]
CaFile = Annotated[
    Path | None, _connection("--ca-file", "The authority that signed the broker's certificate.", "FILE")
]
CertFile = Annotated[Path | None, _connection("--cert-file", "A client certificate.", "FILE")]
KeyFile = Annotated[Path | None, _connection("--key-file", "The client certificate's key.", "FILE")]
Coordinators = Annotated[
    list[str] | None, _connection("--coordinator", "Trust this coordinator; may be repeated.", "ID")
]
Json = Annotated[bool, option("--json", "Print one JSON object a line, and nothing else.")]
ConfigFile = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="The coordinator's TOML file.", show_default=False)
]

Start = Annotated[int | None, option("--start", "The first result; 1 by default.", "SEQUENCE", min=1)]
End = Annotated[int | None, option("--end", "The last result; the latest by default.", "SEQUENCE", min=1)]
IdColumn = Annotated[str | None, option("--id", "The column that identifies a row.", "COLUMN")]
Kind = Annotated[str | None, option("--kind", "classification or regression; inferred by default.", "KIND")]
Missing = Annotated[
    list[str] | None, option("--missing", "A word for a missing value; may be repeated.", "WORD")
]
Text = Annotated[list[str] | None, option("--text", "A column to keep as text; may be repeated.", "COLUMN")]
Decimal = Annotated[
    str | None, option("--decimal", "The decimal mark, where the file leaves it open.", ".|,")
]
DateOrder = Annotated[
    str | None, option("--date-order", "Day or month first, where the file leaves it open.", "dmy|mdy")
]


def task_keys(context: typer.Context) -> dict[str, Any]:
    """Those of a command's options that are also keys of a task."""
    names = ("label", "id", "kind", "positive", "average", "missing", "text", "decimal", "date_order")
    given = {name: context.params.get(name) or None for name in names}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}


@dataclass(frozen=True)
class Connect:
    """The connection options, as they were given."""

    urls: list[str] | None
    network_name: str | None
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None
    coordinators: list[str] | None = None

    @property
    def network(self) -> str:
        from meritnet.protocol.text import check_name

        return check_name(self.network_name or "default", "the network")

    def keywords(self) -> dict[str, Any]:
        """For `Node` and `subscribe`."""
        tls = {"ca_file": self.ca_file, "cert_file": self.cert_file, "key_file": self.key_file}
        return {
            "broker": self.urls or DEFAULT_BROKER,
            "network": self.network,
            "coordinator": self.coordinators or (),
            **tls,
        }

    def broker(self) -> "Broker":
        from meritnet.protocol.transport.broker import Broker

        return Broker.parse(self.urls or DEFAULT_BROKER, self.ca_file, self.cert_file, self.key_file)

    def trust(self) -> "Trust":
        from meritnet.protocol.clients.trust import choose_trust

        return choose_trust(self.broker(), self.network, self.coordinators or ())
