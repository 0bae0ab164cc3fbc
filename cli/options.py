"""Options that several commands share. Each group of them is a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meritnet.protocol.errors import UsageError, refuse_url
from meritnet.protocol.text import check_name, quoted
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker

if TYPE_CHECKING:
    from meritnet.protocol.clients.trust import Trust


def variable_for(flag: str) -> str:
    return "MERITNET_" + flag.removeprefix("--").replace("-", "_").upper()


def option(flag: str, description: str, metavar: str | None = None, **settings: Any) -> Any:
    """An option that can also be set by its MERITNET_* variable."""
    settings |= {"envvar": variable_for(flag), "show_envvar": False}
    return typer.Option(flag, help=description, metavar=metavar, **settings)


def flatten_option_groups(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """Typer reads options from a signature, so each dataclass parameter is shown to it as its fields.

    The command does not offer the fields in `without`.
    """
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)}
    fields = {
        name: {key: field for key, field in inspect.signature(group).parameters.items() if key not in without}
        for name, group in groups.items()
    }

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for value in given.values():
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, Path):
                    refuse_url(one)
        made = {name: groups[name](**{key: given.pop(key) for key in fields[name]}) for name in groups}
        command(**given, **made)

    spread = [part.replace(kind=p.KEYWORD_ONLY) for p in own for part in fields.get(p.name, {"": p}).values()]
    run.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run


def refuse_flags(context: typer.Context, names: Iterable[str], problem: str) -> None:
    """A MERITNET_* variable is no mistake, since it may be set for other commands."""
    flags = {one.name: one.opts[0] for one in context.command.params}
    for name in names:
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            raise UsageError(f"{flags[name]} {problem}; leave it out")


Json = Annotated[bool, option("--json", "Print one JSON object a line, and nothing else.")]
ConfigFile = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="The coordinator's TOML file.", show_default=False)
]
Start = Annotated[int | None, option("--start", "The first result; 1 by default.", "SEQUENCE", min=1)]
Since = Annotated[str | None, option("--since", "The first day or moment, in UTC.", "DATE")]
Until = Annotated[str | None, option("--until", "The first day or moment that is left out.", "DATE")]
AskedTask = Annotated[str, option("--task", "The task to ask.", "NAME", show_default=False)]
End = Annotated[int | None, option("--end", "The last result; the latest by default.", "SEQUENCE", min=1)]


@dataclass(frozen=True)
class ReadingOptions:
    """Keys of a task that say how a table is read."""

    id: Annotated[
        list[str] | None,
        option(
            "--id",
            "The column that identifies a row. score takes several, and COLUMN=THEIRS if the predictions "
            "have another name for it.",
            "COLUMN",
        ),
    ] = None
    missing: Annotated[
        list[str] | None, option("--missing", "A word for a missing value; may be repeated.", "WORD")
    ] = None
    decimal: Annotated[
        str | None, option("--decimal", "The decimal mark, where the file leaves it open.", ".|,")
    ] = None
    date_order: Annotated[
        str | None, option("--date-order", "Day or month first, where the file leaves it open.", "dmy|mdy")
    ] = None

    @property
    def only_id(self) -> str | None:
        if self.id and len(self.id) > 1:
            raise UsageError("only `meritnet score` takes several --id; join those columns into one")
        return self.id[0] if self.id else None

    def keys(self, **more: object) -> dict[str, Any]:
        given = vars(self) | ({} if "id" in more else {"id": self.only_id}) | more
        return {name: value or None for name, value in given.items()}


@dataclass(frozen=True)
class TableOptions(ReadingOptions):
    """Keys of a task that say how its table is read, and what is to be predicted."""

    kind: Annotated[
        str | None,
        option(
            "--kind",
            "classification, regression, probability, text, multilabel, quantiles, spans or boxes.",
            "KIND",
        ),
    ] = None
    text: Annotated[
        list[str] | None, option("--text", "A column to keep as text; may be repeated.", "COLUMN")
    ] = None
    drop: Annotated[
        list[str] | None, option("--drop", "A column to leave out; may be repeated.", "COLUMN")
    ] = None
    files: Annotated[list[str] | None, option("--files", "A column of paths; may be repeated.", "COLUMN")] = (
        None
    )
    classes: Annotated[
        list[str] | None, option("--classes", "All the classes, with commas; or repeat it.", "A,B")
    ] = None
    positive: Annotated[str | None, option("--positive", "The class that is sought, of two.", "CLASS")] = None
    quantiles: Annotated[str | None, option("--quantiles", "Such as 0.1,0.5,0.9.", "LEVELS")] = None
    separator: Annotated[str | None, option("--separator", "What stands between a row's tags.", "TEXT")] = (
        None
    )
    normalize: Annotated[
        str | None, option("--normalize", "How texts are compared: standard, or squad as in papers.", "RULE")
    ] = None
    transform: Annotated[
        str | None, option("--transform", "The scale on which numbers are scored.", "log1p|log|sqrt")
    ] = None
    loss: Annotated[str | None, option("--loss", "Your own loss, such as costs.py:cost.", "FILE:NAME")] = None

    def keys(self, **more: object) -> dict[str, Any]:
        classes = self.classes[0].split(",") if self.classes and len(self.classes) == 1 else self.classes
        quantiles = self.quantiles and [_number(level, "--quantiles") for level in self.quantiles.split(",")]
        return super().keys(classes=classes, quantiles=quantiles, **more)


@dataclass(frozen=True)
class CustomerOptions:
    key: Annotated[
        Path | None,
        option("--key", "The customer's key; by default it is kept under the name customer.", "FILE"),
    ] = None
    timeout: Annotated[
        str | None,
        option(
            "--timeout",
            "How long to wait for each part's answer, such as 90s; by default three of the task's "
            "deadlines and a minute.",
            "TIME",
        ),
    ] = None

    @property
    def seconds(self) -> float | None:
        return None if self.timeout is None else parse_time(self.timeout, "--timeout")


def parse_time(text: str, flag: str) -> float:
    from meritnet.coordinator.config.values import parse_seconds

    with suppress(ValueError):
        if (seconds := float(parse_seconds(text))) > 0:
            return seconds
    raise UsageError(f"{flag} must be a time above 0, such as 90s, 15m or 2h, not {quoted(text)}")


def parse_weights(text: str) -> dict[str, float]:
    pairs = (part.partition("=") for part in text.split(","))
    return {name.strip(): _number(weight or "1", "--pay-by") for name, _, weight in pairs}


def parse_prices(text: str) -> dict[str, float]:
    prices = {}
    for part in text.split(","):
        name, _, price = map(str.strip, part.rpartition("="))
        if not name:
            raise UsageError(
                f"--prices has {quoted(part)} where NAME=PRICE belongs, as in small=0.5,large=10"
            )
        if name in prices:
            raise UsageError(f"--prices names {quoted(name)} twice")
        prices[name] = _number(price, "--prices")
    return prices


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{flag} has {quoted(text)} where a number belongs") from None


@dataclass(frozen=True)
class ConnectionOptions:
    urls: Annotated[
        list[str] | None,
        option(
            "--broker",
            "mqtt://user:password@host:port, or mqtts://, ws:// or wss://; repeat it for a cluster.",
            "URL",
        ),
    ] = None
    network: Annotated[
        str | None, option("--network", "The network's name, if it is not 'default'.", "NAME")
    ] = None
    ca_file: Annotated[
        Path | None,
        option("--ca-file", "Who signed the broker's certificate, if the system does not know them.", "FILE"),
    ] = None
    cert_file: Annotated[Path | None, option("--cert-file", "A client certificate.", "FILE")] = None
    key_file: Annotated[Path | None, option("--key-file", "The client certificate's key.", "FILE")] = None

    @property
    def checked_network(self) -> str:
        return check_name(self.network or "default", "the network")

    @property
    def tls_files(self) -> dict[str, Path | None]:
        return {"ca_file": self.ca_file, "cert_file": self.cert_file, "key_file": self.key_file}

    def keywords(self) -> dict[str, Any]:
        """For `Node`, `subscribe` and `follow_weights`."""
        return {"broker": self.urls or DEFAULT_URL, "network": self.checked_network, **self.tls_files}

    def broker(self) -> Broker:
        return Broker.parse(self.urls or DEFAULT_URL, **self.tls_files)


@dataclass(frozen=True)
class ClientOptions(ConnectionOptions):
    """For a party that listens to coordinators."""

    coordinators: Annotated[
        list[str] | None, option("--coordinator", "Trust this coordinator; may be repeated.", "ID")
    ] = None

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"coordinator": self.coordinators or ()}

    def trust(self) -> "Trust":
        from meritnet.protocol.clients.trust import choose_trust

        return choose_trust(self.broker(), self.checked_network, self.coordinators or ())


def parse_filters(given: list[str]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for column, has_values, values in (one.partition("=") for one in given):
        if not (column.strip() and has_values):
            raise UsageError(
                f"--where needs a column and its values, such as horizon=0,1, not {quoted(column)}"
            )
        filters.setdefault(column.strip(), []).extend(value.strip() for value in values.split(","))
    return filters
