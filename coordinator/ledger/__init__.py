"""Every round, answer and result. Only this package knows SQL, the drivers, or where the database is.

It stores what it is given, and decides nothing.
"""

from meritnet.coordinator.ledger.database import LedgerLost, StorageError
from meritnet.coordinator.ledger.ledger import Ledger, Progress
from meritnet.coordinator.ledger.location import (
    URL_SCHEMES,
    FolderLocation,
    LedgerLocation,
    is_ledger_file,
    locate,
)
from meritnet.coordinator.ledger.proxy import LedgerProxy
from meritnet.coordinator.ledger.results import PackedResult
from meritnet.coordinator.ledger.rounds import Part
from meritnet.coordinator.ledger.work import WorkRow

__all__ = [
    "URL_SCHEMES",
    "FolderLocation",
    "Ledger",
    "LedgerLocation",
    "LedgerLost",
    "LedgerProxy",
    "PackedResult",
    "Part",
    "Progress",
    "StorageError",
    "WorkRow",
    "is_ledger_file",
    "locate",
]
