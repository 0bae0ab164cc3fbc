"""A round's groups of copies, from its answers and what the round before remembered."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.baseline import Baseline
from meritnet.coordinator.scoring.duplicates import Comparison
from meritnet.coordinator.scoring.pay.copies import Group, share_merit
from meritnet.coordinator.scoring.pay.standings import NodeScore, Standings
from meritnet.coordinator.scoring.samples import AnswerSample
from meritnet.coordinator.scoring.seniority import Level, Seniority, row_variance


class Copies(NamedTuple):
    groups: Sequence[Group] = ()
    seniority: bytes | None = None  # for the next round


class JudgedRound(NamedTuple):
    rules: Rules
    merits: Mapping[str, float]  # best first
    scores: Mapping[str, NodeScore]
    baseline: Baseline
    rows: int
    threshold: float


def find_copies(judged: JudgedRound, samples: Sequence[AnswerSample], before: Standings) -> Copies:
    """`samples` come newest first, beginning with this round's."""
    stored = samples[1].seniority if len(samples) > 1 else None
    seniority = Seniority.load(stored) if stored else Seniority.tied(before.earning)
    seniority.start_round(judged.scores, samples[0].nodes)
    if len(ranked := list(judged.merits)) < 2:
        seniority.add_scores(_levels(judged))
        return Copies((), seniority.dump())
    orders = seniority.find_groups(ranked, Comparison(ranked, samples, judged.rules), _levels(judged))
    accounts = {node: keys[0] for keys in judged.rules.accounts or () for node in keys}
    return Copies([share_merit(order, judged.merits, accounts) for order in orders], seniority.dump())


def _levels(judged: JudgedRound) -> dict[str, Level]:
    """Not of a good round without merit. That key is not compared yet, so its new model would pass for its own."""
    luck, noise = judged.baseline.luck, judged.baseline.noise
    return {
        node: Level(skill, 1 / (luck / judged.rows + noise**2 / row_variance(skill)))
        for node, score in judged.scores.items()
        if score.skill is not None
        and not (skill := max(-1.0, score.skill)) > judged.threshold >= score.standing.task_score
    }
