"""The second half of settling: from merits to payouts, with copies and contribution taken into account."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.duplicates import Comparison
from meritnet.coordinator.scoring.evaluation import Submissions
from meritnet.coordinator.scoring.judging import JudgedRound
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.pay.contribution import MOST_NODES, Contribution, find_contributions
from meritnet.coordinator.scoring.pay.copies import Group, share_merit
from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.coordinator.scoring.pay.weights import Allocation, allocate
from meritnet.coordinator.scoring.samples import AnswerSample
from meritnet.coordinator.scoring.scorer import OperatorLoss, Scorer, scorer_of
from meritnet.coordinator.scoring.seniority import Level, Seniority, row_variance
from meritnet.coordinator.scoring.stacking import Stacking, learn_round


class Copies(NamedTuple):
    groups: Sequence[Group] = ()
    seniority: bytes | None = None  # for the next round


class Pay(NamedTuple):
    copies: Copies
    ranked: list[str]  # the nodes with merit, best first, without the copies that earn nothing
    stacking: Stacking | None  # these two if the round pays for contribution
    contributions: Mapping[str, Contribution] | None
    allocation: Allocation
    payouts: Mapping[str, int]
    unallocated: int


class Steps(NamedTuple):
    """The parts of settling that differ between versions of the rules."""

    scorer_of: Callable[[Rules, OperatorLoss | None], Scorer]
    admit: Callable[[Kind, Submissions], Submissions]
    find_copies: Callable[[JudgedRound, Sequence[AnswerSample]], Copies]
    learn_for_pay: Callable[[JudgedRound, Sequence[str]], Stacking]
    find_contributions: Callable[[Stacking, int], dict[str, Contribution]]


def pay_round(judged: JudgedRound, steps: Steps) -> Pay:
    rules, copies = judged.rules, Copies()
    # With stakes, an owner who splits one over several keys gains nothing anyway.
    if judged.sample and rules.discount_duplicates and rules.stakes is None:
        copies = steps.find_copies(judged, [judged.sample, *judged.context.history])
    # A copy that earns nothing must not take weight from its original.
    unpaid = {node for group in copies.groups for node, part in group.parts.items() if not part}
    ranked = [node for node in judged.merits if node not in unpaid]
    stacking, contributions, values = None, None, None
    if rules.pays_contribution:
        stacking = steps.learn_for_pay(judged, ranked[:MOST_NODES]) if judged.sample else None
        contributions = steps.find_contributions(stacking, min(len(ranked), MOST_NODES)) if stacking else {}
        values = {node: one.value for node, one in contributions.items()}
    allocation = allocate(judged.merits, judged.threshold, rules, copies.groups, values, judged.suspended)
    return Pay(
        copies, ranked, stacking, contributions, allocation, *split_reward(rules.reward, allocation.weights)
    )


def learn_for_pay(judged: JudgedRound, present: Sequence[str]) -> Stacking:
    # An audit does not follow what was learnt without pay, so pay starts afresh.
    before = judged.context.stacking
    before = before if before and before.for_pay else Stacking(for_pay=True)
    return learn_round(before, judged.scorer, judged.truth, judged.submissions, present, MOST_NODES)


def _find_copies(judged: JudgedRound, samples: Sequence[AnswerSample]) -> Copies:
    """`samples` come newest first, beginning with this round's."""
    stored = samples[1].seniority if len(samples) > 1 else None
    seniority = Seniority.load(stored) if stored else Seniority.tied(judged.context.standings.earning)
    seniority.start_round(judged.scores, samples[0].nodes)
    if len(ranked := list(judged.merits)) < 2:
        seniority.add_scores(_levels(judged))
        return Copies((), seniority.dump())
    orders = seniority.find_groups(ranked, Comparison(ranked, samples, judged.rules), _levels(judged))
    accounts = {node: keys[0] for keys in judged.rules.accounts or () for node in keys}
    return Copies([share_merit(order, judged.merits, accounts) for order in orders], seniority.dump())


def _levels(judged: JudgedRound) -> dict[str, Level]:
    """Not of a good round without merit. That key is not compared yet, so its new model would pass for its own."""
    luck, noise, rows = judged.baseline.luck, judged.baseline.noise, len(judged.truth.scored_keys)
    return {
        node: Level(skill, 1 / (luck / rows + noise**2 / row_variance(skill)))
        for node, score in judged.scores.items()
        if score.skill is not None
        and not (skill := max(-1.0, score.skill)) > judged.threshold >= score.standing.task_score
    }


STEPS = Steps(scorer_of, lambda _, submissions: submissions, _find_copies, learn_for_pay, find_contributions)
