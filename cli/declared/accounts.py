"""The commands that say what is owed, and check it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from meritnet.cli.options import ConfigFile, End, Json, Since, Start, Until, option

DAY = ["%Y-%m-%d"]


def payouts(
    config: ConfigFile,
    since: Since = None,
    until: Until = None,
    start: Start = None,
    end: End = None,
    by_task: Annotated[bool, option("--by-task", "Print a line for each node and task.")] = False,
    json: Json = False,
) -> None:
    """Print what each node is owed, as CSV."""
    from meritnet.cli.commands.accounts import run_payouts

    run_payouts(config, {"since": since, "until": until, "start": start, "end": end}, by_task, json)


def usage(
    config: ConfigFile,
    since: Annotated[
        datetime | None, option("--since", "The first day, in UTC.", "DATE", formats=DAY)
    ] = None,
    until: Annotated[
        datetime | None, option("--until", "The day after the last, in UTC.", "DATE", formats=DAY)
    ] = None,
    json: Json = False,
) -> None:
    """Print the rows that were answered for each customer, and their cost, as CSV."""
    from meritnet.cli.commands.accounts import run_usage

    run_usage(config, since, until, json)


def export(
    config: ConfigFile,
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A file to make.")],
    start: Start = None,
    end: End = None,
    force: Annotated[
        bool, option("--force", "Also reveal labels that are private or may be asked again.")
    ] = False,
) -> None:
    """Write results, with their labels and answers, for anyone to audit."""
    from meritnet.cli.commands.accounts import run_export

    run_export(config, bundle, start, end, force)


def audit(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A file from `meritnet export`.")],
    receipts: Annotated[
        Path | None, option("--receipts", "A node's receipts, which must all be honoured.", "FILE")
    ] = None,
    loss: Annotated[
        list[str] | None, option("--loss", "The operator's loss, which is run; may be repeated.", "FILE:NAME")
    ] = None,
) -> None:
    """Check a bundle, and recompute every number in it.

    It exits with 1 at the first thing that differs.
    """
    from meritnet.cli.commands.accounts import run_audit

    run_audit(bundle, receipts, loss or [])
