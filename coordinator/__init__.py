"""Running a network, and scoring without one. Only the names exported here are public."""

from typing import TYPE_CHECKING

from meritnet.protocol.exports import lazy_exports

if TYPE_CHECKING:
    from meritnet.coordinator.api.coordinator import Coordinator
    from meritnet.coordinator.api.scoring import score
    from meritnet.coordinator.api.statements import payouts

__all__ = ["Coordinator", "payouts", "score"]

__getattr__, __dir__ = lazy_exports(
    __name__, {"Coordinator": ".api.coordinator", "payouts": ".api.statements", "score": ".api.scoring"}
)
