"""`meritnet watch`."""

from contextlib import aclosing
from pathlib import Path

from meritnet.cli.display import print_result
from meritnet.cli.options import Connect
from meritnet.cli.running import run
from meritnet.protocol import subscribe


def run_watch(
    connect: Connect,
    task: str | None,
    start: int | None,
    count: int | None,
    cursor: Path | None,
    as_json: bool,
) -> None:
    async def follow() -> None:
        async with aclosing(
            subscribe(task=task, start=start, count=count, cursor=cursor, **connect.keywords())
        ) as results:
            async for result in results:
                print_result(result, as_json)

    run(follow())
