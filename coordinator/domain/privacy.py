"""A node's privacy spend, and the statistics that a private round releases."""

from dataclasses import dataclass

from meritnet.protocol.records.schema import Stored


@dataclass(frozen=True, slots=True)
class Spend:
    epsilon: float = 0.0
    delta: float = 0.0

    def at_least(self, epsilon: float, delta: float) -> "Spend":
        return Spend(max(self.epsilon, epsilon), max(self.delta, delta))


class Release(Stored):
    """The integers that depend on the labels: those shared by all nodes, and each node's own."""

    shared: list[int]
    nodes: dict[str, list[int]]
