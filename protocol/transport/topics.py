"""Topic names. They are arranged by direction and audience, since a broker's ACLs know no keys."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["node", "reader"]


@dataclass(frozen=True)
class Topics:
    network: str
    coordinator: str  # an id, or "+" in a subscription

    def results(self, task: str) -> str:
        return f"meritnet/{self.network}/results/{self.coordinator}/{task}"

    def weights(self) -> str:
        return f"meritnet/{self.network}/weights/{self.coordinator}"

    def status(self) -> str:
        return f"meritnet/{self.network}/down/{self.coordinator}/status"

    def task(self, task: str) -> str:
        return f"meritnet/{self.network}/down/{self.coordinator}/task/{task}"

    def direct(self, role: Role, party_id: str) -> str:
        return f"meritnet/{self.network}/down/{self.coordinator}/{role}/{party_id}"

    def all_readers(self) -> str:
        return self.direct("reader", "all")

    def up(self, role: Role | Literal["+"]) -> str:
        return f"meritnet/{self.network}/up/{self.coordinator}/{role}"


def section(topic: str) -> str:
    """Which of results, weights, down and up a topic belongs to."""
    return topic.split("/")[2]


def role_of(topic: str) -> Role:
    """Of whoever may write to an `up` topic."""
    return "node" if topic.endswith("/node") else "reader"
