"""The commands and their options. Each imports its work only when it runs, so that --help is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from meritnet.cli.options import (
    BrokerUrls,
    CaFile,
    CertFile,
    ConfigFile,
    Connect,
    Coordinators,
    Json,
    KeyFile,
    Network,
    option,
)

app = typer.Typer(
    help="Pay independent AI models for how good they really are. Start with: meritnet demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"meritnet {version('meritnet')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    from meritnet.cli.logs import start_logging

    start_logging()


@app.command()
def demo(
    rounds: Annotated[int, option("--rounds", "Rounds of each task.", "N", min=1)] = 5,
    broker: BrokerUrls = None,
    network: Network = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Run a whole network on this machine, and show who is paid."""
    from meritnet.cli.demo import run_demo

    run_demo(rounds, Connect(broker, network, ca_file, cert_file, key_file), json)


@app.command()
def coordinator(
    config: ConfigFile,
    rounds: Annotated[
        int | None, option("--rounds", "Exit after this many more rounds of each task.", "N", min=1)
    ] = None,
    check: Annotated[
        bool, option("--check", "Read everything, describe the run, and change nothing.")
    ] = False,
    broker: BrokerUrls = None,
    network: Network = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Run rounds on your data, and publish what each node has earned."""
    from meritnet.cli.coordinator import run_coordinator

    run_coordinator(config, Connect(broker, network, ca_file, cert_file, key_file), rounds, check, json)


@app.command()
def node(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="file.py:name or package.module:name.")],
    name: Annotated[
        str | None, option("--name", "A name to show; the model file's by default.", "NAME")
    ] = None,
    key: Annotated[
        Path | None, option("--key", "The node's key; by default it is kept under its name.", "FILE")
    ] = None,
    task: Annotated[
        list[str] | None, option("--task", "Serve only this task; may be repeated.", "NAME")
    ] = None,
    rounds: Annotated[int | None, option("--rounds", "Exit after this many rounds.", "N", min=1)] = None,
    broker: BrokerUrls = None,
    network: Network = None,
    coordinator: Coordinators = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
) -> None:
    """Answer rounds with your model."""
    from meritnet.cli.node import run_node

    run_node(
        model,
        name,
        key,
        task or [],
        rounds,
        Connect(broker, network, ca_file, cert_file, key_file, coordinator),
    )


@app.command()
def watch(
    task: Annotated[str | None, option("--task", "Show only this task's results.", "NAME")] = None,
    start: Annotated[
        int | None, option("--start", "Begin at this result, not the latest.", "SEQUENCE", min=1)
    ] = None,
    count: Annotated[int | None, option("--count", "Exit after this many results.", "N", min=1)] = None,
    cursor: Annotated[
        Path | None, option("--cursor", "Keep the position here, and carry on from it.", "FILE")
    ] = None,
    broker: BrokerUrls = None,
    network: Network = None,
    coordinator: Coordinators = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Follow the results: verified, in order, each once."""
    from meritnet.cli.watch import run_watch

    run_watch(
        Connect(broker, network, ca_file, cert_file, key_file, coordinator), task, start, count, cursor, json
    )


@app.command()
def tasks(
    save: Annotated[
        Path | None, option("--save", "Keep each open round's rows in this folder.", "FOLDER")
    ] = None,
    broker: BrokerUrls = None,
    network: Network = None,
    coordinator: Coordinators = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Show what is on offer."""
    from meritnet.cli.tasks import run_tasks

    run_tasks(Connect(broker, network, ca_file, cert_file, key_file, coordinator), save, json)


@app.command("id")
def show_id(
    key: Annotated[Path | None, option("--key", "A node's key file.", "FILE")] = None,
    name: Annotated[str | None, option("--name", "A node whose key is kept under its name.", "NAME")] = None,
    config: Annotated[Path | None, option("--config", "A coordinator's TOML file.", "CONFIG")] = None,
) -> None:
    """Print an id, making the key if there is none."""
    from meritnet.cli.identity import print_id

    print_id(key, name, config)


def main() -> None:
    try:
        app(prog_name="meritnet")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader has left, as `head` does
    except Exception as error:
        from meritnet.protocol.errors import MeritnetError, UsageError

        if not isinstance(error, MeritnetError):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
