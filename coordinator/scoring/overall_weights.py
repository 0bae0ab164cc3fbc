"""The two public records: a round's result, and the weights across all tasks."""

import math
from collections import defaultdict
from collections.abc import Mapping

from meritnet.coordinator.scoring.pay.weights import to_grain
from meritnet.coordinator.scoring.settlement import Outcome
from meritnet.protocol.records.signing import VERSION, Record, timestamp


def make_result(outcome: Outcome, task: str, number: int, closed_at: float, **known: object) -> Record:
    """In the order in which people read it. What is not `known`, as when scoring files, is null."""
    front = {
        "version": VERSION,
        "network": None,
        "coordinator": None,
        "sequence": None,
        "task": task,
        "round": number,
        "reused": False,
        "closed_at": timestamp(closed_at),
    }
    back = dict.fromkeys(("settled_at", "tasks", "announcement", "previous", "hash", "signature"))
    head = front | {key: value for key, value in outcome.items() if key != "nodes"} | back | known
    return head | {"nodes": outcome["nodes"]}


def weights_of(result: Record) -> dict[str, float]:
    return {line["id"]: line["weight"] for line in result["nodes"] if line["weight"] > 0}


def make_weights(result: Record, latest: Mapping[str, Mapping[str, float]]) -> Record:
    """`latest` holds the weights of each task that has a judged round; `result` gives their rewards."""
    total = sum(result["tasks"][task] for task in latest)
    parts: dict[str, list[float]] = defaultdict(list)
    for task, weights in latest.items():
        share = result["tasks"][task] / total if total else 1 / len(latest)
        for node, weight in weights.items():
            parts[node].append(share * weight)
    merged = to_grain({node: math.fsum(shares) for node, shares in parts.items()})
    ordered = sorted(merged.items(), key=lambda entry: (-entry[1], entry[0]))
    binding = {key: result[key] for key in ("version", "network", "coordinator", "sequence", "settled_at")}
    return binding | {
        "result": result["hash"],
        "weights": {node: weight for node, weight in ordered if weight > 0},
    }
