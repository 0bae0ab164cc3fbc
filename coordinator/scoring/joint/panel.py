"""Whose answers make the network's joint answer, and the fitted way to combine them."""

import heapq
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.duplicates import find_groups
from meritnet.coordinator.scoring.joint.labelled import MOST_NODES, LabelledRound, examples_of, usable_rounds
from meritnet.coordinator.scoring.joint.sureness import Sureness
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.skill_weights import Behind
from meritnet.coordinator.scoring.kinds.parts.uncertainty import FEWEST_ROWS, Columns
from meritnet.coordinator.scoring.kinds.parts.voting import (
    Combine,
    Examples,
    NodeAnswers,
    Selection,
    Vote,
    Voting,
    joined,
)
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.scorer import LUCK_SIGMAS
from meritnet.protocol.wire.columns import Array

MAX_VOTES = 20_000_000  # values that are held at once
VALUES_AT_ONCE = 2_000_000  # in a vote, which makes several copies of them
# How arithmetic fails. No pay may wait for a joint answer, so its callers catch these.
NUMERIC_ERRORS = (ArithmeticError, ValueError, RuntimeError)
FOLDS = 3
MOST_CONSTANTS = 20
SIZES, MOST_THINNED = (1, 2, 3, 4, 6, 9, 14, 21, 32), 6  # of the panels that are tried


class JointAnswers(NamedTuple):
    """With one entry a row."""

    vote: Vote
    answered: NDArray[np.bool_]  # by any node
    uncertainty: Columns  # by the names in `Uncertainty.columns`; empty if too few labels show it

    @property
    def sureness(self) -> Array:
        """See `Sureness`. It only orders the rows of one panel."""
        assert self.vote.sureness is not None
        return self.vote.sureness

    @staticmethod
    def joined(parts: Sequence["JointAnswers"]) -> "JointAnswers":
        """On all their rows. A column is left out unless every part has it."""
        names = [name for name in parts[0].uncertainty if all(name in one.uncertainty for one in parts)]
        return JointAnswers(
            joined([one.vote for one in parts]),
            np.concatenate([one.answered for one in parts]),
            {name: np.concatenate([one.uncertainty[name] for one in parts]) for name in names},
        )

    def of_rows(self, rows: Selection) -> "JointAnswers":
        said = {name: values[rows] for name, values in self.uncertainty.items()}
        return JointAnswers(self.vote.of_rows(rows), self.answered[rows], said)


@dataclass(frozen=True)
class Panel:
    nodes: list[str]  # best first
    combine: Combine
    uncertainty: Callable[[Vote], Columns]
    sureness: Sureness
    rows_at_once: int

    def answer(self, answers: NodeAnswers) -> JointAnswers:
        """From those of `nodes`, in that order."""
        starts = range(0, answers.answered.shape[1], self.rows_at_once)
        votes = [self.combine(answers.of_rows(slice(start, start + self.rows_at_once))) for start in starts]
        vote = votes[0] if len(votes) == 1 else joined(votes)
        said = self.uncertainty(vote)
        return JointAnswers(vote._replace(sureness=self.sureness(answers, vote, said)), answers.by_any, said)


class PanelFit:
    """Some nodes' vote, learnt from their examples. Each part is worked out when it is first needed."""

    def __init__(self, kind: Kind, nodes: list[str], examples: Examples) -> None:
        self.kind, self.nodes, self.answered = kind, nodes, examples.answers.by_any
        self.examples = examples.of_rows(self.answered)
        self._voting = kind.voting.suited_to(self.examples)

    @cached_property
    def held_out(self) -> Vote:
        """On the `answered` rows."""
        return _held_out(self._voting, self.examples)

    @cached_property
    def _combine(self) -> Combine:
        return self._voting.fit(self.examples)

    def uncertainty(self, rows: Selection = slice(None)) -> Callable[[Vote], Columns]:
        """As these of the `answered` rows show it."""
        labels = self.examples.labels[rows]
        if self.kind.uncertainty.columns and self.examples.are_true and len(labels) >= FEWEST_ROWS:
            return self.kind.uncertainty.fit(self.held_out.of_rows(rows), labels)
        return lambda _: {}

    def panel(self, rows: Selection = slice(None)) -> Panel:
        """Its uncertainty is true for rows like these."""
        nodes, form = self.nodes, self.kind.form
        at_once = max(
            1, VALUES_AT_ONCE // (len(nodes) * max(len(nodes), form.width, len(form.classes or ())))
        )
        sureness = Sureness(self.kind.voting, self.examples.answers)
        return Panel(nodes, self._combine, self.uncertainty(rows), sureness, at_once)


def most_voters(kind: Kind, rows: int) -> int:
    """Whose answers to so many rows can be held at once."""
    return min(MOST_NODES, max(1, MAX_VOTES // (rows * kind.form.width)))


def best_earners(standings: Standings, among: Container[str]) -> list[str]:
    nodes = (node for node in standings.earning if node in among and node in standings.nodes)
    return heapq.nsmallest(MOST_NODES, nodes, lambda node: (-standings.nodes[node].task_score, node))


class SettledPanels:
    """Panels by what some settled rounds have shown. The latest is kept, since it is often wanted again."""

    def __init__(self, rounds: Sequence[LabelledRound] = ()) -> None:
        self.rounds = rounds
        self._latest: tuple[Rules, list[str], Panel] | None = None

    def of(self, rules: Rules, nodes: list[str]) -> Panel:
        latest = self._latest  # read once, since another thread may replace it
        if latest is None or latest[:2] != (rules, nodes):
            self._latest = latest = rules, nodes, fit_panel(rules, nodes, self.rounds)
        return latest[2]

    def known(self, among: Container[str]) -> list[str]:
        """The nodes whose answers these rounds hold, those of the latest round first."""
        nodes = dict.fromkeys(node for one in self.rounds for node in one.sample.nodes if node in among)
        return list(nodes)[:MOST_NODES]


def fit_panel(rules: Rules, nodes: list[str], rounds: Sequence[LabelledRound]) -> Panel:
    """`rounds` come newest first. If no labelled row shows any of these nodes, they count alike."""
    kind = kind_of(rules)
    return PanelFit(kind, *choose_voters(kind, rules, nodes, rounds, fewest=False)).panel()


def choose_voters(
    kind: Kind,
    rules: Rules,
    nodes: list[str],
    rounds: Sequence[LabelledRound],
    fewest: bool,
    rows: Selection = slice(None),
) -> tuple[list[str], Examples]:
    """By these `rows` of the examples. With `fewest`, only as many nodes as it takes to be as good as all."""
    nodes, examples = _useful_examples(kind, rules, nodes, usable_rounds(kind, rounds), rows)
    if fewest and len(nodes) > 1 and len(examples) >= FEWEST_ROWS:
        places = _fewest_nodes(kind, examples)
        return [nodes[place] for place in places], examples.of_nodes(np.array(places))
    return nodes, examples


def _useful_examples(
    kind: Kind, rules: Rules, nodes: list[str], rounds: Sequence[LabelledRound], rows: Selection
) -> tuple[list[str], Examples]:
    examples = known_examples(kind, rules, nodes, rounds).of_rows(rows)
    if not examples.answers.answered.any():
        nodes = nodes[: kind.voting.most_nodes]
        return nodes, no_examples(kind, len(nodes))
    places = _useful_nodes(kind, examples)
    if rules.discount_duplicates:
        groups = find_groups([nodes[place] for place in places], [one.sample for one in rounds], rules)
        # Of several copies, the one with the fewest gaps stays.
        counts = dict(zip(nodes, examples.answers.answered.sum(axis=1).tolist(), strict=True))
        copies = {node for group in groups for node in sorted(group, key=lambda one: -counts[one])[1:]}
        places = [place for place in places if nodes[place] not in copies]
    places = places[: kind.voting.most_nodes]
    return [nodes[place] for place in places], examples.of_nodes(np.array(places))


def known_examples(kind: Kind, rules: Rules, nodes: list[str], usable: Sequence[LabelledRound]) -> Examples:
    """Which rows they are does not depend on the nodes."""
    if not usable:
        return no_examples(kind, len(nodes))
    return replace(examples_of(kind, usable, nodes), are_true=not rules.peer_scored)


def no_examples(kind: Kind, nodes: int) -> Examples:
    values, none = np.empty((nodes, 0, *kind.answers.shape), kind.answers.dtype), np.empty((nodes, 0))
    return Examples(NodeAnswers(values, none > 0, none), kind.labels.blank(0), none > 0, none, are_true=False)


def _useful_nodes(kind: Kind, examples: Examples) -> list[int]:
    """Those that are near the best node, beat a constant, or carry evidence in another way. The best come first."""
    answered, labels = examples.answers.answered, examples.labels
    behind = Behind.of(examples.losses, answered)
    luck = LUCK_SIGMAS / np.sqrt(np.maximum(1, answered.sum(axis=1)))  # the skill that a guesser may reach
    beats_constant = examples.losses.sum(axis=1) < (1 - luck) * (answered @ blind_losses(kind, labels))
    is_useful = (behind.is_near | beats_constant | kind.voting.can_use(examples)) & answered.any(axis=1)
    order = np.argsort(behind.mean, kind="stable")
    return list(compress(order.tolist(), is_useful[order]))


def blind_losses(kind: Kind, labels: Array) -> Array:
    """Those of the best constant answer."""
    constants = islice(kind.metrics.constants(labels), MOST_CONSTANTS)
    return min(
        (kind.metrics.row_losses(kind.answers.constant(row, labels), labels) for row in constants), key=np.sum
    )


def _held_out(voting: Voting, examples: Examples) -> Vote:
    """A vote on each row by cross-validation."""
    folds = np.arange(len(examples)) % FOLDS
    votes = [
        voting.fit(examples.of_rows(folds != fold))(examples.answers.of_rows(folds == fold))
        for fold in range(FOLDS)
    ]
    return joined(votes).of_rows(np.argsort(np.argsort(folds, kind="stable")))


def _fewest_nodes(kind: Kind, examples: Examples) -> list[int]:
    """More and more of the best, until they are within a standard error of all. Then each that is needless goes."""
    blind = blind_losses(kind, examples.labels)

    def losses_of(places: list[int]) -> Array:
        some = examples.of_nodes(np.array(places))
        vote = _held_out(kind.voting.suited_to(some), some)
        return np.where(some.answers.by_any, kind.metrics.row_losses(vote.answers, some.labels), blind)

    def are_enough(places: list[int]) -> bool:
        above = losses_of(places) - of_all
        return bool(above.mean() <= above.std() / np.sqrt(len(above)))

    places = list(range(len(examples.asked)))
    of_all = losses_of(places)
    places = next(
        (places[:size] for size in SIZES if size < len(places) and are_enough(places[:size])), places
    )
    for place in places[-2::-1] if len(places) <= MOST_THINNED else ():
        if are_enough(rest := [other for other in places if other != place]):
            places = rest
    return places
