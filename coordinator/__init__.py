"""Running a network, and scoring without one. Only the names exported here are public."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meritnet.coordinator.api.coordinator import Coordinator
    from meritnet.coordinator.api.scoring import score
    from meritnet.coordinator.api.statements import payouts

__all__ = ["Coordinator", "payouts", "score"]

_MODULES = {"Coordinator": "coordinator", "payouts": "statements", "score": "scoring"}


def __getattr__(name: str) -> object:
    # Imported when they are first used, since other commands use small parts of this package and must start quickly.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
