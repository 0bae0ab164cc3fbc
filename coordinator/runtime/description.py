"""What a setup will do, and how one setup differs from another, in plain words."""

import logging
from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler, make_sampler
from meritnet.coordinator.tasks.summary import summarise_task
from meritnet.protocol.text import counted, listed, printable, short

FEATURES_WARNING = "anyone who can read the broker can read the features; a table of `members` prevents that"
Line = tuple[int, str]  # with its level of logging


def describe_setup(setup: Setup, ledger: Ledger | None) -> list[Line]:
    lines = [line for task in setup.tasks.values() for line in describe_task(make_sampler(task, ledger))]
    if setup.members:
        stakes = ", paid in proportion to their stakes" if setup.members.stakes else ""
        members = counted(len(setup.members.accounts), "member")
        return [
            *lines,
            (logging.INFO, f"only the {members} may take part{stakes}; nobody else can read the rows"),
        ]
    return [*lines, (logging.WARNING, FEATURES_WARNING)]


def describe_task(sampler: RowSampler) -> list[Line]:
    summary = summarise_task(sampler)
    facts = [(logging.INFO, text) for text in (summary.heading, *(f"  {fact}" for fact in summary.facts))]
    return facts + [(logging.WARNING, f"{sampler.task.name}: {warning}") for warning in summary.warnings]


def changed_keys(old: BaseModel, new: BaseModel) -> list[str]:
    return [key for key in type(new).model_fields if key != "task" and getattr(old, key) != getattr(new, key)]


def describe_changes(old: Setup, new: Setup) -> Iterator[str]:
    yield from _settings(old.config, new.config)
    yield from _parties("member", _members(old.members), _members(new.members))
    for name in sorted(old.tasks.keys() - new.tasks.keys()):
        yield f"task {name} is removed"
    for name, task in new.tasks.items():
        if (before := old.tasks.get(name)) is None:
            yield f"task {name} is added"
            continue
        changes = list(_settings(before.config, task.config))
        changes += _parties("customer", _customers(before), _customers(task))
        if before.config.runs_to_closing != task.config.runs_to_closing:
            when = "now" if task.config.runs_to_closing else "no longer"
            changes.append(f"rounds {when} stay open until `closes_at`")
        if before.public and task.public and before.public.hash != task.public.hash:
            changes.append("its public data has changed")
        yield from (f"task {name}: {change}" for change in changes)


def _settings(old: BaseModel, new: BaseModel) -> Iterator[str]:
    def shown(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.15g}"
        if isinstance(value, bool):
            return str(value).lower()
        return "not set" if value is None else printable(value, 100)

    for key in changed_keys(old, new):
        yield f"`{key}` was {shown(getattr(old, key))}, and is now {shown(getattr(new, key))}"


def _members(members: Members | None) -> dict[str, object]:
    accounts, stakes = (members.accounts, members.stakes or {}) if members else ({}, {})
    return {node: (account, stakes.get(node)) for node, account in accounts.items()}


def _customers(task: ResolvedTask) -> dict[str, object]:
    known = task.requests.customers if task.requests else None
    if known is None:
        return {}
    return {
        one: (account, known.quotas.get(one), one in known.believed)
        for one, account in known.accounts.items()
    }


def _parties(noun: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    changes = {
        "added": new.keys() - old.keys(),
        "removed": old.keys() - new.keys(),
        "changed": {party for party in old.keys() & new.keys() if old[party] != new[party]},
    }
    for what, parties in changes.items():
        if parties:
            yield f"{counted(len(parties), noun)} {what}: {listed(map(short, sorted(parties)))}"
