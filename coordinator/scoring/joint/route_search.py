"""Which sets of nodes are tried for a route. Each try costs a fit, so among many nodes the search is greedy."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.routes import Plan, PlannedStage
from meritnet.coordinator.scoring.joint.chains import SHARES, Chains, Choice, Tried, steps_of
from meritnet.coordinator.scoring.joint.stages import StageFits
from meritnet.coordinator.scoring.kinds.parts.skill_weights import Behind
from meritnet.coordinator.scoring.kinds.parts.uncertainty import FEWEST_ROWS

ALL_SETS_UP_TO = 4  # nodes
MOST_WORK, WORK_OF_A_SET = 330, 3  # in nodes that are fitted; a set takes as long as so many more
TEAMS, CROWD = (1, 3, 9), 27  # sizes of the first sets
LEAN = 1 / 3  # of the budget: a route for so little leaves room for a dearer stage
CHEAPER, OFFERS = 0.5, 3  # each node that is offered to a set costs at most so much of the one before
DOUBTFUL = 1 / 3  # of a set's rows, on which another node shows what it would add
FEWEST_COMPARED = 300  # rows, to which the comparison shrinks for the sake of a newcomer


class RouteSearch:
    """On at least FEWEST_ROWS. What it has tried for one budget is not fitted again for the next."""

    def __init__(self, fits: StageFits, prices: Mapping[str, float]) -> None:
        self._fits, self._prices, examples = fits, prices, fits.examples
        self._places = {node: place for place, node in enumerate(fits.nodes) if node in prices}
        self._alone = np.where(examples.answers.answered, examples.losses, fits.blind)
        self._behind = Behind.of(self._alone * examples.asked, examples.asked).mean
        self._ranked = sorted(self._places, key=lambda node: self._behind[self._places[node]])
        self.rows = self._compared_rows()
        self._tried: dict[frozenset[str], Tried] = {}
        self._chains = Chains()

    def plan(self, budget: float, free: Iterable[str] = ()) -> Plan | None:
        """`free` are the nodes without a price that are together as good as all such nodes."""
        sets = self._sets(budget, frozenset(free) & set(self._places))
        if (best := self._chains.best(sets, budget)) is None:
            return None
        chosen = self._chains.cheapest_equal(sets, budget, best)
        stops, asked, stages = chosen.stops(), frozenset[str](), []
        for stage, one in enumerate(chosen.chain):
            nodes = [node for node in self._ranked if node in one.nodes - asked]
            stages.append(PlannedStage(nodes=nodes, share=float(np.mean(stops >= stage))))
            asked = one.nodes
        return Plan(stages=stages, cost=chosen.cost)

    def _sets(self, budget: float, free: frozenset[str]) -> list[Tried]:
        if len(nodes := self._ranked) <= ALL_SETS_UP_TO:
            sizes = range(1, len(nodes) + 1)
            return [self._try(frozenset(some)) for size in sizes for some in combinations(nodes, size)]
        sets: dict[frozenset[str], Tried] = {}
        work, wanted = 0, [free, *self._teams(budget)]
        while new := [one for one in dict.fromkeys(wanted) if one and one not in sets]:
            for one in new:
                if (work := work + WORK_OF_A_SET + len(one)) > MOST_WORK:
                    return list(sets.values())
                if len(one) <= self._fits.kind.voting.most_nodes:
                    sets[one] = self._try(one)
            routes = (self._chains.best(list(sets.values()), part * budget) for part in (LEAN, 1))
            wanted = [one for route in routes if route for one in self._changes(route, budget)]
        return list(sets.values())

    def _teams(self, budget: float) -> Iterator[frozenset[str]]:
        """The best nodes, of those that could each have an equal part of the money."""
        for size in TEAMS:
            for money in (budget, LEAN * budget, LEAN**3 * budget):
                yield frozenset([node for node in self._ranked if self._prices[node] <= money / size][:size])
        yield frozenset([node for node in self._ranked if self._prices[node] <= budget / CROWD][:CROWD])

    def _changes(self, route: Choice, budget: float) -> Iterator[frozenset[str]]:
        """Sets with which this route may get better or cheaper."""
        stops, last = route.stops(), route.chain[-1].nodes
        for stage, one in reversed(list(enumerate(route.chain))):
            doubtful = np.flatnonzero(self.rows)[SHARES[one.steps] <= DOUBTFUL]
            losses = self._alone[:, doubtful].sum(axis=1)
            others = sorted(
                (node for node in self._ranked if node not in last),
                key=lambda node: losses[self._places[node]],
            )
            # The last set may get a stage after it, which few rows reach.
            most = np.inf if one.nodes == last else budget / max(float(np.mean(stops >= stage)), 1e-9) / 2
            for node in self._offers(others, most)[: OFFERS if one.nodes == last else 1]:
                yield from (later.nodes | {node} for later in route.chain[stage:])
        if len(first := route.chain[0].nodes) > 1:
            yield first - {max(sorted(first), key=self._prices.__getitem__)}
            yield frozenset([node for node in self._ranked if node in first][: len(first) // 2])

    def _offers(self, nodes: list[str], most: float) -> list[str]:
        """The first that costs at most so much, then the first that is much cheaper than that, and so on."""
        offers = []
        for node in nodes:
            if self._prices[node] <= most:
                offers.append(node)
                most = CHEAPER * self._prices[node]
        return offers

    def _try(self, nodes: frozenset[str]) -> Tried:
        if nodes not in self._tried:
            places = sorted(self._places[node] for node in nodes)
            prices = np.array([self._prices[self._fits.nodes[place]] for place in places], float)
            examples, (losses, sureness) = self._fits.examples, self._fits.held_out(nodes)
            is_paid = examples.answers.answered[places] | ~examples.asked[places]
            self._tried[nodes] = Tried(
                nodes,
                float(prices.sum()),
                prices @ is_paid[:, self.rows],
                losses[self.rows],
                steps_of(sureness[self.rows]),
            )
        return self._tried[nodes]

    def _compared_rows(self) -> NDArray[np.bool_]:
        """A node that was absent seems to have left gaps. So those rows go, if it is the best node for its price."""
        asked = self._fits.examples.asked
        rows = np.asarray(asked[list(self._places.values())].any(axis=0))
        fewest, cheapest = max(FEWEST_ROWS, min(FEWEST_COMPARED, rows.sum() // 3)), np.inf
        for node in self._ranked:
            if self._prices[node] < cheapest and (shared := rows & asked[self._places[node]]).sum() >= fewest:
                rows, cheapest = shared, self._prices[node]
        return rows
