"""Sending rows along a route when all answers are at hand, as in prediction files."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.scoring.joint.panel import JointAnswers
from meritnet.coordinator.scoring.joint.stages import Stage
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.protocol.wire.columns import Array


class Followed(NamedTuple):
    """With one entry a row."""

    joint: JointAnswers
    costs: Array
    stops: Array  # the last stage that the row reached


def follow(
    stages: Sequence[Stage],
    prices: Mapping[str, float],
    budget: float,
    nodes: list[str],
    answers: NodeAnswers,
) -> Followed:
    """`answers` are those of `nodes`. The least sure rows go on first, as far as the money for all rows reaches."""

    def of(some: list[str], rows: Array) -> NodeAnswers:
        return answers.of_nodes(np.array([nodes.index(node) for node in some])).of_rows(rows)

    count = answers.answered.shape[1]
    rows, costs, stops, parts = np.arange(count), np.zeros(count), np.zeros(count, np.intp), []
    places, done = np.zeros(count, np.intp), 0  # of each row's last answer, among those of all stages
    for number, stage in enumerate(stages):
        asked = np.array([prices[node] for node in stage.nodes], float)
        fees = asked @ of(stage.nodes, rows).answered
        if number:
            # A row is sent only if the whole price is left, since nobody knows beforehand who will leave a gap.
            needed = np.cumsum(fees) - fees + asked.sum()
            is_paid = needed <= max(0.0, budget * count * (1 - 1e-9) - costs.sum())
            rows, fees = rows[is_paid], fees[is_paid]
        if not len(rows):
            break
        parts.append(joint := stage.panel.answer(of(stage.panel.nodes, rows)))
        costs[rows] += fees
        stops[rows], places[rows], done = number, done + np.arange(len(rows)), done + len(rows)
        rows = rows[np.argsort(joint.sureness)[: np.count_nonzero(joint.sureness <= stage.threshold)]]
    return Followed(JointAnswers.joined(parts).of_rows(places), costs, stops)
