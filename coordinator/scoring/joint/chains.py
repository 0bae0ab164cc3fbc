"""What a chain of growing sets of nodes costs and loses on the labelled rows, at all thresholds at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meritnet.protocol.wire.columns import Array

MOST_STAGES = 3
# Of a set's rows, the least sure ones, that may go on. The steps are finer where a dear node gets few rows.
SHARES = np.linspace(0, 1, 65) ** 2
STANDARD_ERRORS = 0.5  # by which a route may be behind the best one, and still count as its equal
STAGE_ERRORS = 0.25  # of the mean loss, that a further stage must gain. Some few rows always seem to, by luck
SAME_COST = 1.03  # a smaller saving is not worth another stage or node


@dataclass(frozen=True, eq=False)
class Tried:
    """A set of nodes. Arrays are by row, and come from votes that were not fitted on that row."""

    nodes: frozenset[str]
    price: float
    costs: Array  # below the price where a node left a gap
    losses: Array
    steps: Array  # the place of the first of SHARES at which the row goes on


def steps_of(sureness: Array) -> Array:
    ranks = (np.argsort(np.argsort(sureness)) + 1) / len(sureness)
    return np.where(sureness == -np.inf, 0, np.searchsorted(SHARES, ranks))


Chain = tuple[Tried, ...]


class Choice(NamedTuple):
    chain: Chain
    steps: tuple[int, ...]  # one for each stage but the last
    cost: float

    def stops(self) -> Array:
        """The stage at which each row stops."""
        stops = np.zeros(len(self.chain[0].steps), np.intp)
        for stage, step in enumerate(self.steps):
            stops += (stops == stage) & (self.chain[stage].steps <= step)
        return stops

    def losses(self) -> Array:
        return np.asarray(np.choose(self.stops(), [one.losses for one in self.chain]))


class Chains:
    """All that can be made of the sets so far."""

    def __init__(self) -> None:
        self._tables: dict[Chain, tuple[Array, Array]] = {}

    def best(self, sets: Sequence[Tried], budget: float) -> Choice | None:
        """That with the least loss. None if no set is within the budget."""
        best, least = None, np.inf
        for chain, costs, losses in self._within(sets, budget):
            if losses.min() < least:
                best, least = _choice(chain, costs, losses), losses.min()
        return best

    def cheapest_equal(self, sets: Sequence[Tried], budget: float, best: Choice) -> Choice:
        """Of the routes that these rows cannot tell from the best one: the cheapest, and then the fastest."""
        theirs, equals = best.losses(), [best]
        least = theirs.mean() + _handicap(best.chain)
        squares = {one: np.square(one.losses - theirs) for one in sets}
        for chain, costs, losses in self._within(sets, budget):
            error = np.sqrt(_means(chain, squares.__getitem__).clip(0) / len(theirs))
            if (is_equal := losses <= least * (1 + 1e-9) + STANDARD_ERRORS * error).any():
                equals.append(_choice(chain, costs, np.where(is_equal, costs, np.inf)))
        most = SAME_COST * min(one.cost for one in equals)
        return min(
            (one for one in equals if one.cost <= most),
            key=lambda one: (len(one.chain), len(one.chain[-1].nodes), one.cost, one.losses().mean()),
        )

    def _within(self, sets: Sequence[Tried], budget: float) -> Iterator[tuple[Chain, Array, Array]]:
        """Each with its costs and losses. A loss is infinite where the cost is over the budget."""
        for chain in _chains([(one,) for one in sets if one.price <= budget], sets):
            if chain not in self._tables:
                costs = np.minimum(_means(chain, lambda one: one.costs), chain[-1].price)  # against rounding
                self._tables[chain] = costs, _means(chain, lambda one: one.losses) + _handicap(chain)
            costs, losses = self._tables[chain]
            yield chain, costs, np.where(costs <= budget, losses, np.inf)


def _chains(chains: Iterable[Chain], sets: Sequence[Tried]) -> Iterator[Chain]:
    """The shorter ones first."""
    for _ in range(MOST_STAGES):
        yield from (chains := list(chains))
        chains = ((*chain, one) for chain in chains for one in sets if chain[-1].nodes < one.nodes)


def _handicap(chain: Chain) -> float:
    losses = chain[-1].losses
    return float(STAGE_ERRORS * (len(chain) - 1) * losses.std() / np.sqrt(len(losses)))


def _choice(chain: Chain, costs: Array, least: Array) -> Choice:
    steps = tuple(map(int, np.unravel_index(least.argmin(), least.shape)))
    return Choice(chain, steps, float(costs[steps]))


def _means(chain: Chain, values_of: Callable[[Tried], Array]) -> Array:
    """Of each row's value at the stage where it stops. There is an axis for the step of each stage but the last."""
    values, size = list(map(values_of, chain)), len(SHARES)
    sums, cells = np.asarray(values[0].sum()), np.zeros(len(values[0]), np.intp)
    for stage in range(1, len(chain)):
        cells = cells * size + chain[stage - 1].steps
        changes = np.bincount(cells, values[stage] - values[stage - 1], size**stage).reshape((size,) * stage)
        for axis in range(stage):
            changes = changes.cumsum(axis)
        sums = sums[..., None] + changes
    return np.asarray(sums / len(cells))
