"""The commands that run a network."""

import os
from pathlib import Path
from typing import Annotated

import typer

from meritnet.cli.options import ConfigFile, ConnectionOptions, Json, option


def demo(
    rounds: Annotated[
        int | None, option("--rounds", "Rounds of each task; 5, or with --web no end.", "N", min=1)
    ] = None,
    web: Annotated[bool, typer.Option("--web", help="Keep it running behind the dashboard.")] = False,
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Run a whole network on this machine: grade models, serve a customer, and drop a broken node.

    It starts a broker on a free port, and leaves no files. With --broker, its network is named 'demo'.
    """
    from meritnet.cli.demo.run import run_demo

    run_demo(rounds, web, connect, json)


def coordinator(
    config: ConfigFile,
    rounds: Annotated[
        int | None,
        option("--rounds", "Exit when each task has had this many more rounds, or has ended.", "N", min=1),
    ] = None,
    web: Annotated[str | None, option("--web", "Serve the dashboard here.", "HOST:PORT")] = None,
    check: Annotated[
        bool, option("--check", "Read everything, describe the run, and change nothing.")
    ] = False,
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Run rounds on your data, and publish what each node has earned."""
    # Before numpy is imported. Its idle threads would spin after each product, and slow the rounds.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from meritnet.cli.commands.coordinator import run_coordinator

    run_coordinator(config, connect, rounds, web, check, json)


def reload(config: ConfigFile) -> None:
    """Have a running coordinator take up its changed configuration, members and customers."""
    from meritnet.cli.commands.coordinator import run_reload

    run_reload(config)


def members(
    config: ConfigFile,
    action: Annotated[str, typer.Argument(metavar="list|add|remove")],
    node: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The node's id, for add and remove.")
    ] = None,
    stake: Annotated[float | None, option("--stake", "With add, its stake.", "S")] = None,
    account: Annotated[str | None, option("--account", "With add, where its pay goes.", "A")] = None,
    json: Json = False,
) -> None:
    """List the members and who has asked to join, or add or remove one at once."""
    from meritnet.cli.commands.members import run_members

    run_members(config, action, node, stake, account, json)


def routes(
    config: ConfigFile,
    task: Annotated[str | None, option("--task", "Only this task.", "NAME")] = None,
    json: Json = False,
) -> None:
    """Show which nodes answer customers, how well, and what other budgets would buy."""
    from meritnet.cli.commands.routes import run_routes

    run_routes(config, task, json)


def show_id(
    key: Annotated[Path | None, option("--key", "A node's key file.", "FILE")] = None,
    name: Annotated[str | None, option("--name", "A node whose key is kept under its name.", "NAME")] = None,
    config: Annotated[Path | None, option("--config", "A coordinator's TOML file.", "CONFIG")] = None,
) -> None:
    """Print an id, making the key if there is none."""
    from meritnet.cli.commands.identity import print_id

    print_id(key, name, config)


def backup(
    config: ConfigFile, folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder to make.")]
) -> None:
    """Copy a coordinator's key and ledger, also while it runs."""
    from meritnet.cli.commands.backup import run_backup

    run_backup(config, folder)


def restore(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A backup.")], config: ConfigFile
) -> None:
    """Put a backup into the ledger that a configuration names, unless that is newer."""
    from meritnet.cli.commands.backup import run_restore

    run_restore(folder, config)


def load(
    nodes: Annotated[int, option("--nodes", "How many clients answer.", "N", min=1, max=10_000)] = 100,
    rows: Annotated[int, option("--rows", "Rows a round.", "N", min=10, max=1_000_000)] = 1000,
    rounds: Annotated[int, option("--rounds", "How many rounds to time.", "N", min=1, max=100)] = 3,
    kind: Annotated[str, option("--kind", "The kind of task.", "KIND")] = "classification",
    *,
    connect: ConnectionOptions,
    json: Json = False,
) -> None:
    """Time rounds with many made-up nodes, to size a broker of your own.

    Without --broker, it starts one.
    """
    from meritnet.cli.commands.load import Load, run_load

    run_load(Load(nodes, rows, rounds, kind), connect, json)
