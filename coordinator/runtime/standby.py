"""What a standby does while it waits: it checks that it could take the leader's place."""

import json
import logging
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.datasets.row_keys import row_hashes
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.runtime.state import check_owner
from meritnet.coordinator.runtime.watermark import Watermark
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.text import listed
from meritnet.protocol.wire.columns import to_fields
from meritnet.protocol.wire.encoding import digest, pack

log = logging.getLogger("meritnet.coordinator")

PATIENCE_SECONDS = 5.0  # before a difference is reported, since a change does not reach both at once
_PATHS = ("data", "labels_file", "consensus_file", "public_data", "customers", "loss")

Summary = dict[str, str]  # a hash of each part of a setup, by that part's name in a message


class Summariser:
    """It keeps each task's hashes until the task changes, since its data may be large."""

    def __init__(self) -> None:
        self._tasks: dict[str, tuple[ResolvedTask, Summary]] = {}

    def summarise(self, setup: Setup) -> Summary:
        known, members = self._tasks, setup.members
        self._tasks = {
            name: known[name] if name in known and known[name][0] is task else (task, _of_task(task))
            for name, task in setup.tasks.items()
        }
        terms = members and (sorted(members.accounts.items()), sorted((members.stakes or {}).items()))
        return {"the members": digest(pack(terms))} | {
            part: one for _, own in self._tasks.values() for part, one in own.items()
        }


def _of_task(task: ResolvedTask) -> Summary:
    dataset, known = task.dataset, task.requests.customers if task.requests else None
    order = np.argsort(dataset.keys)
    features = row_hashes(dataset.table, dataset.features)
    arrays = dataset.keys[order], features[order], task.truth(order).labels
    paths: dict[str, Any] = dict.fromkeys(_PATHS, True) | {"privacy_loss": {"training_file"}}
    settings = task.config.model_dump(mode="json", exclude=paths)
    customers = known and (
        sorted(known.accounts.items()),
        sorted(known.quotas.items()),
        sorted(known.believed),
    )
    return {
        f"the data of task {task.name}": digest(pack(list(map(to_fields, arrays)))),
        f"the settings of task {task.name}": digest(
            json.dumps([settings, task.rules.loss, customers]).encode()
        ),
    }


@dataclass
class Standby:
    config: Config
    identity: Identity
    differences: list[str] = field(default_factory=list)  # from the leader, once they have lasted
    _differs_since: float | None = None

    def compare_with_leader(self, ledger: Ledger, own: Summary, now: float) -> None:
        """Raises UsageError if the ledger is another key's."""
        check_owner(self.config, self.identity, ledger)
        Watermark(self.config, ledger).follow_ledger()
        leaders: Summary = json.loads(ledger.leaders_summary() or "null") or own
        found = sorted(part for part in own.keys() | leaders.keys() if own.get(part) != leaders.get(part))
        self._differs_since = (self._differs_since or now) if found else None
        if found != self.differences and now >= (self._differs_since or -math.inf) + PATIENCE_SECONDS:
            self.differences = found
            if found:
                outlook = "it would take over with its own"
                log.warning("this standby differs from the leader in %s; %s", listed(found), outlook)
            else:
                log.info("this standby has the same data and settings as the leader again")
