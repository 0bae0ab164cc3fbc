"""Which rows of a batch go on, and to which nodes. The dispatcher carries them there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.serving.batch import SURE, UNANSWERED, Batch, Rows
from meritnet.protocol.wire.columns import Array

MOST_SPARES = 2  # that are asked about one row, besides the route
OPINIONS_AT_ONCE = 16  # or a whole batch, so that few batches need a second job for them


class Step(NamedTuple):
    nodes: list[str]
    rows: Rows
    stage: int
    held_back: int = 0  # doubtful rows of customers that the budget stopped


def next_step(
    batch: Batch, ranks: Array, usable: Sequence[str], full: Sequence[str], random: np.random.Generator
) -> Step:
    """It may have no rows. A node that is `full` is waited for only by rows that have no answer."""
    route, unanswered = batch.route, np.flatnonzero(ranks == UNANSWERED)
    unasked = [node for node in usable if node not in batch.asked]
    unpaid = int(np.count_nonzero(unanswered < batch.customer_rows))
    for number in range(batch.stage + 1, len(route.stages)):
        nodes = [node for node in route.stages[number].nodes if node in unasked and node not in full]
        if nodes and batch.funds.cover(unpaid * route.price_of(nodes)):
            return _to_stage(batch, ranks, Step(nodes, unanswered, number), random)
    if len(batch.asked.difference(route.on_route)) < MOST_SPARES:
        for node in route.spares:
            if node in unasked and batch.funds.cover(unpaid * route.prices[node]):
                return Step([node], unanswered, batch.stage)
    return Step([], unanswered[:0], batch.stage)


def _to_stage(batch: Batch, ranks: Array, step: Step, random: np.random.Generator) -> Step:
    """Checks go on as customers' rows do, but the operator pays for them."""
    paying, is_wanted = batch.customer_rows, ranks < SURE
    if batch.stage == 0 and batch.route.second_opinions:
        is_wanted |= _sample(len(ranks), batch.route.second_opinions, random)
    if batch.checks and batch.checks.to_stage >= step.stage:
        is_wanted[paying:] = True
    wanted = np.flatnonzero(is_wanted & batch.is_open)
    own = wanted[wanted < paying]
    going = own[batch.funds.affordable(ranks[own].clip(0), batch.route.price_of(step.nodes))]
    rows = np.union1d(np.concatenate([going, wanted[len(own) :]]), step.rows)
    doubtful = (int(np.count_nonzero(ranks[some[some < paying]] < SURE)) for some in (own, rows))
    return step._replace(rows=rows, held_back=next(doubtful) - next(doubtful))


def _sample(rows: int, share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    chosen, size = np.zeros(rows, bool), min(rows, max(OPINIONS_AT_ONCE, int(share * rows)))
    if random.random() * size < share * rows:
        chosen[random.choice(rows, size, replace=False)] = True
    return chosen
