"""`meritnet merge-weights`."""

from contextlib import aclosing
from typing import Any

from meritnet.cli.options import ConnectionOptions, parse_time
from meritnet.cli.output import SHOWN_NODES, align, more_nodes, number, print_json
from meritnet.cli.running import run
from meritnet.protocol import follow_weights
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable


def run_merge(
    trusted: list[str],
    kappa: float,
    max_age: str,
    count: int | None,
    connect: ConnectionOptions,
    as_json: bool,
) -> None:
    seconds = parse_time(max_age, "--max-age")
    stakes, keywords = _parse_stakes(trusted), connect.keywords()

    async def follow() -> None:
        shown = 0
        async with aclosing(follow_weights(stakes, kappa=kappa, max_age=seconds, **keywords)) as merges:
            async for merged in merges:
                (print_json if as_json else _print_table)(merged)
                if (shown := shown + 1) == count:
                    break

    run(follow())


def _parse_stakes(entries: list[str]) -> dict[str, float]:
    stakes = {}
    for entry in entries:
        party, _, stake = entry.partition("=")
        if party in stakes:
            raise UsageError(f"--trust names {printable(party, 60)} twice")
        try:
            stakes[party] = float(stake)
        except ValueError:
            raise UsageError(
                f"--trust takes ID=STAKE, with a number for the stake, not {printable(entry, 80)!r}"
            ) from None
    return stakes


def _print_table(merged: dict[str, Any]) -> None:
    sequences, trust = merged["sequences"], merged["trust"]
    parties = [[party, str(sequences.get(party, "-")), number(trust[party])] for party in trust]
    nodes = [[printable(node, 52), number(weight)] for node, weight in merged["weights"].items()]
    lines = [f"as of {merged['as_of']}", *align([["coordinator", "sequence", "trust"], *parties], left={0})]
    table = align([["node", "weight"], *nodes[:SHOWN_NODES]], left={0})
    lines += table if nodes else [f"  no weights: {merged['reason']}"]
    lines += more_nodes(len(nodes) - SHOWN_NODES)
    print("\n".join(lines) + "\n", flush=True)
