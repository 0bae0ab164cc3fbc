"""Everything that is read and checked before a coordinator starts."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from meritnet.coordinator.config.members import Members, load_members
from meritnet.coordinator.config.schema import Config, TaskConfig
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.tasks.earlier_ledgers import refuse_other_ids
from meritnet.coordinator.tasks.label_leaks import refuse_label_leaks
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.private_labels import protect_private_labels
from meritnet.coordinator.tasks.public_overlap import refuse_published_rows
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler, make_sampler
from meritnet.protocol.errors import UsageError

log = logging.getLogger("meritnet.coordinator")


@dataclass(frozen=True)
class Setup:
    config: Config
    members: Members | None
    loaders: Mapping[str, Loader]
    tasks: Mapping[str, ResolvedTask]

    def with_samplers(self, samplers: Iterable[RowSampler]) -> Self:
        return replace(self, tasks={**self.tasks, **{one.task.name: one.task for one in samplers}})


def load_setup(config: Config, ledger: Ledger | None, running: Setup | None = None) -> Setup:
    """The tasks of `running` that `config` leaves as they are keep their loaders, so their data is not read again."""
    owner = ledger.owner() if ledger else None
    if owner and owner.network != config.network:
        problem = f"the ledger in {config.ledger_location} belongs to the network {owner.network!r}"
        raise UsageError(f"{problem}; set that, or choose another `state` folder")
    fingerprints = ledger.fingerprints() if ledger else {}
    members = load_members(config.members_table) if config.members_table else None
    loaders, loaded = {}, []
    for task in config.task:
        if running and _can_keep_loader(running.tasks.get(task.name), task, members is not None):
            loaders[task.name] = running.loaders[task.name]
            loaded.append(running.tasks[task.name])
        else:
            formats = ledger.formats(task.name) if ledger else {}
            loaders[task.name] = Loader(task, members is not None, fingerprints.get(task.name), formats)
            loaded.append(loaders[task.name].task)
    return _checked(Setup(config, members, loaders, {one.name: one for one in loaded}), ledger)


def follow_ledger(setup: Setup, ledger: Ledger) -> Setup:
    """For a standby. The leader may have fixed how a task's files are read since this process read them."""
    fingerprints, loaders, tasks = ledger.fingerprints(), dict(setup.loaders), dict(setup.tasks)
    for name in setup.loaders.keys() & fingerprints.keys():
        loader = loaders[name].synced_with(fingerprints[name], ledger.formats(name))
        if loader is not loaders[name]:
            loaders[name], tasks[name] = loader, loader.task
    if loaders == setup.loaders:
        return setup
    return _checked(replace(setup, loaders=loaders, tasks=tasks), ledger)


def _checked(setup: Setup, ledger: Ledger | None) -> Setup:
    tasks = setup.tasks.values()
    for task in tasks:
        refuse_label_leaks(task, ledger)
        if ledger:
            refuse_other_ids(ledger, task)
    refuse_published_rows(tasks, ledger)
    return replace(setup, tasks={task.name: protect_private_labels(task, tasks, ledger) for task in tasks})


def _can_keep_loader(task: ResolvedTask | None, config: TaskConfig, members_only: bool) -> bool:
    """A loader reads customers, public data and a training table only once, so a task with those is read again."""
    if task is None or task.public or task.training or isinstance(config.customers, Path):
        return False
    is_same = task.config == config and task.config.runs_to_closing == config.runs_to_closing
    return is_same and task.members_only == members_only


def prepare_change(setup: Setup, changed: ResolvedTask, ledger: Ledger) -> list[RowSampler]:
    """New samplers for a task whose data has changed, and for the tasks that this affects. Empty if it is refused.

    This reads the tasks' whole history, so the daemon does it on another thread than the rounds.
    """
    tasks = {**setup.tasks, changed.name: changed}.values()
    affected = [
        task for task in tasks if task is changed or (changed.rules.private and not task.rules.private)
    ]
    try:
        refuse_label_leaks(changed, ledger)
        refuse_published_rows(tasks, ledger, changed.name)
        with ledger.transaction():
            return [make_sampler(protect_private_labels(task, tasks, ledger), ledger) for task in affected]
    except UsageError as error:
        log.warning("%s (rounds go on without that change)", error)
        return []
