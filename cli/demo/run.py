"""`meritnet demo`: a coordinator, six nodes and a subscriber, each with its own connection to a real broker."""

import asyncio
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Coroutine
from contextlib import ExitStack, aclosing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from meritnet.cli.options import ConnectionOptions
from meritnet.cli.output import align, explain, number, print_json
from meritnet.cli.running import exit_on_signals, run
from meritnet.coordinator import Coordinator
from meritnet.coordinator.broker.local import free_port, local_broker
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.node import Node
from meritnet.protocol import subscribe
from meritnet.protocol.errors import missing_extra
from meritnet.protocol.records.result import Result
from meritnet.protocol.text import counted

DEFAULT_ROUNDS = 5
WATCHABLE_PACE = {"interval": 4, "deadline": 3, "close_early": False}
BAR_WIDTH = 20


def run_demo(rounds: int | None, web: bool, connect: ConnectionOptions, as_json: bool) -> None:
    rounds = rounds or (None if web else DEFAULT_ROUNDS)
    exit_on_signals()
    # Eight parties share this terminal, and the broken node's tracebacks are intended.
    logging.getLogger("meritnet").setLevel(logging.WARNING)
    logging.getLogger("meritnet.node").setLevel(logging.CRITICAL)
    logging.getLogger("meritnet.trust").setLevel(logging.ERROR)
    logging.getLogger("meritnet.web").setLevel(logging.INFO)
    _say("Training models on half of scikit-learn's digits, diabetes and cancer data ...")
    try:
        from meritnet.cli.demo.models import prepare
    except ImportError:
        raise missing_extra("demo", "the demo") from None
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="meritnet-demo-")))
        demo = prepare(folder)
        urls = connect.urls or [stack.enter_context(local_broker(free_port()))]
        connect = replace(connect, urls=urls)
        pace = WATCHABLE_PACE if web else {"interval": 0, "deadline": 10}
        tasks = [task | pace | {"min_nodes": len(demo.models)} for task in demo.tasks]
        settings = {
            "task": [task | {"data": folder / str(task["data"])} for task in tasks],
            "state": folder / "state",
        }
        coordinator = Coordinator(settings, web="127.0.0.1:0" if web else None, **connect.keywords())
        keywords: dict[str, Any] = connect.keywords() | {"coordinator": coordinator.id}
        models = demo.models.items()
        nodes = [Node(model, name=name, key=folder / f"{name}.key", **keywords) for name, model in models]
        _say(f"A coordinator holds the other half. {len(nodes)} nodes answer it over {connect.broker()} ...")
        run(_play(coordinator.run(rounds), nodes, keywords, rounds and rounds * len(tasks), as_json))


async def _play(
    coordinator: Coroutine[Any, Any, object],
    nodes: list[Node],
    keywords: dict[str, Any],
    count: int | None,
    as_json: bool,
) -> None:
    results: list[Result] = []

    async def follow() -> None:
        async with aclosing(subscribe(start=1, count=count, **keywords)) as stream:
            async for record in stream:
                result = Result.parse(record)
                if count is not None:
                    results.append(result)
                if as_json:
                    print_json(record)
                if count is None and result.round > 1:
                    continue  # the dashboard's address must stay in sight
                best = result.nodes[0]
                again = " (on rows that were asked before)" * result.reused
                outcome = f"{best.name} leads and earns {best.payout:,}{again}"
                _say(f"  {result.task:8} round {result.round} verified: {outcome}")

    parties = list(map(asyncio.create_task, [follow(), coordinator, *(node.run() for node in nodes)]))
    try:
        running = set(parties)
        while not parties[0].done():
            done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for party in done:
                party.result()
    finally:
        for party in parties:
            party.cancel()
        await asyncio.gather(*parties, return_exceptions=True)
    if not as_json:
        for task in dict.fromkeys(result.task for result in results):
            print("\n".join(["", *_leaderboard([result for result in results if result.task == task])]))
        print("\nPay follows skill above guessing: a model that ignores the data earns nothing.")


def _leaderboard(results: list[Result]) -> list[str]:
    last = results[-1]
    known = KINDS[last.kind]().metrics.table
    metric = min(last.rules.pay_by, key=lambda name: known[name].is_loss)  # more is easier to read as better
    lines = [line for result in results for line in result.nodes]
    paid = Counter[str]()
    for line in lines:
        paid[line.id] += line.payout
    rows = [["node", f"mean {metric}", "task score", "paid in all", ""]]
    for line in sorted(last.nodes, key=lambda line: -paid[line.id]):
        values = [other.metrics[metric] or 0.0 for other in lines if other.id == line.id and other.metrics]
        share = paid[line.id] / max(1, paid.total())
        bar = "█" * max(1, round(BAR_WIDTH * paid[line.id] / max(1, *paid.values())))
        note = f"{bar} {share:.0%}" if share else explain(line)
        mean = number(fmean(values) if values else None)
        rows.append([line.name, mean, number(line.task_score), f"{paid[line.id]:,}", note])
    heading = f"{last.task} ({last.kind}): {counted(len(results), 'round')}, {last.reward:,} units a round"
    return [heading, *align(rows, left={0, 4})]


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
