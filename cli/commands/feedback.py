"""`meritnet feedback`: the true labels of rows that the network has answered."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from meritnet.cli.commands.ask import connect_customer
from meritnet.cli.customer_files import read_labels
from meritnet.cli.options import ClientOptions, CustomerOptions
from meritnet.cli.output import print_json
from meritnet.cli.progress import progress_bar
from meritnet.cli.running import run
from meritnet.protocol.clients.feedback import verdict_records
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.text import counted
from meritnet.protocol.wire.serving import Verdict
from meritnet.tables.table import Origin

SHOWN_ROWS = 10  # of each outcome


def run_feedback(
    labels: Path, task: str, asking: CustomerOptions, connect: ClientOptions, json: bool
) -> None:
    if not labels.exists():
        raise UsageError(f"cannot read {labels}: there is no such file")
    verdicts: list[Verdict] = []

    async def work() -> None:
        async with connect_customer(connect, task, asking.key, asking.seconds) as customer:
            rows, origin = await asyncio.to_thread(read_labels, labels, customer.offer)
            with progress_bar(task, len(rows)) as show:
                verdicts.extend(await customer.send_feedback(rows, asking.seconds, show))
        if json:
            for record in verdict_records(rows, verdicts):
                print_json(record)
        else:
            print("\n".join(_report(verdicts, origin)))

    run(work())
    if not verdicts:
        raise MeritnetError(
            "stopped before the reply came; run the command again, and no label is counted twice"
        )
    if not any(one.outcome in ("accepted", "repeated") for one in verdicts):
        raise MeritnetError(f"no label of {labels} could be used")


def _report(verdicts: Sequence[Verdict], origin: Origin) -> list[str]:
    lines, counts = [], Counter[str]()
    for row, verdict in enumerate(verdicts):
        counts[verdict.outcome] += 1
        if verdict.reason and counts[verdict.outcome] <= SHOWN_ROWS:
            lines.append(f"{origin.of(row)}: {verdict.outcome}: {verdict.reason}")
    accepted = counts.pop("accepted", 0)
    if hidden := counts.total() - len(lines):
        lines.append(f"and {counted(hidden, 'more row')}; --json lists all")
    others = "".join(f"; {count:,} {outcome}" for outcome, count in counts.most_common())
    return [*lines, f"{accepted:,} of {counted(len(verdicts), 'label')} accepted{others}"]
