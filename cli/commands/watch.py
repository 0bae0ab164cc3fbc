"""`meritnet watch`."""

import sys
import textwrap
from contextlib import aclosing, nullcontext
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from meritnet.cli.options import ClientOptions
from meritnet.cli.output import describe_round, print_json, print_result, result_table
from meritnet.cli.running import run
from meritnet.protocol import subscribe
from meritnet.protocol.records.result import Result


def run_watch(
    connect: ClientOptions,
    task: str | None,
    start: int | None,
    count: int | None,
    cursor: Path | None,
    as_json: bool,
) -> None:
    # With a cursor each result is shown once and for all, so none may be drawn over.
    is_live = sys.stdout.isatty() and not as_json and cursor is None

    async def follow() -> None:
        latest: dict[tuple[str | None, str, bool], Result] = {}
        results = subscribe(task=task, start=start, count=count, cursor=cursor, **connect.keywords())
        with Live(auto_refresh=False, vertical_overflow="crop") if is_live else nullcontext() as screen:
            async with aclosing(results):
                async for record in results:
                    if as_json:
                        print_json(record)
                    elif screen is None:
                        print_result(Result.parse(record))
                    else:
                        result = Result.parse(record)
                        latest[result.coordinator, result.task, bool(result.fees)] = result
                        screen.update(_tables(list(latest.values()), screen.console), refresh=True)

    run(follow())


def _tables(results: list[Result], console: Console) -> Text:
    """The latest round and the latest fees of each task, sharing the screen."""
    text = Text(no_wrap=True, overflow="ellipsis")
    for result in results:
        heading = textwrap.wrap(describe_round(result), console.width)
        text.append("\n".join(heading) + "\n", style="bold")
        most = max(1, console.height // len(results) - 4 - len(heading))
        for place, line in enumerate(result_table(result, most, console.width)):
            text.append(line + "\n", style="" if place else "dim")
        text.append("\n")
    text.rstrip()
    return text
