"""A round's groups of copies, from its answers and what the round before remembered."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.domain.samples import AnswerSample
from meritnet.coordinator.scoring import earlier_rules
from meritnet.coordinator.scoring.baseline import Baseline
from meritnet.coordinator.scoring.duplicates import Comparison
from meritnet.coordinator.scoring.pay.copies import Group, share_merit
from meritnet.coordinator.scoring.pay.standings import NodeScore, Standings
from meritnet.coordinator.scoring.seniority import Level, Seniority, row_variance


class Copies(NamedTuple):
    groups: Sequence[Group] = ()
    seniority: bytes | None = None  # for the next round


def find_copies(
    rules: Rules,
    merits: Mapping[str, float],
    scores: Mapping[str, NodeScore],
    levels: Mapping[str, Level],
    samples: Sequence[AnswerSample],
    before: Standings,
) -> Copies:
    """`merits` come best first, and `samples` newest first, beginning with this round's."""
    if not rules.discount_duplicates or rules.stakes is not None:
        return Copies()
    if rules.version < earlier_rules.ORDERS_COPIES:
        return Copies(earlier_rules.find_groups(merits, samples, rules))
    stored = samples[1].seniority if len(samples) > 1 else None
    seniority = Seniority.load(stored) if stored else Seniority.tied(before.earning)
    seniority.start_round(scores, samples[0].nodes)
    if len(merits) < 2:
        seniority.add_scores(levels)
        return Copies((), seniority.dump())
    ranked = list(merits)
    orders = seniority.find_groups(ranked, Comparison(ranked, samples, rules), levels)
    accounts = {node: keys[0] for keys in rules.accounts or () for node in keys}
    return Copies([share_merit(order, merits, accounts) for order in orders], seniority.dump())


def round_levels(
    scores: Mapping[str, NodeScore], baseline: Baseline, rows: int, threshold: float
) -> dict[str, Level]:
    """Not of a good round without merit. That key is not compared yet, so its new model would pass for its own."""
    return {
        node: Level(skill, 1 / (baseline.luck / rows + baseline.noise**2 / row_variance(skill)))
        for node, score in scores.items()
        if score.skill is not None
        and not (skill := max(-1.0, score.skill)) > threshold >= score.standing.task_score
    }
