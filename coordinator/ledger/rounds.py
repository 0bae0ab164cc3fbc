"""Rounds and their answers in the ledger."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.scoring.pay.losses import Spend
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.messages import Announcement

Part = Literal[
    "rows",  # as broadcast; kept while the round is open
    "terms",  # its deadline, and the nodes that it expects
    "keys",  # of its rows, which are thereby used
    "likeness",  # under private scores, the keys that its rows would have without their ids
    "secret",  # its labels and their salt, as committed to
    "noised",  # its statistics under private scores, drawn once
    "consensus",  # the summary for its result
    "labels",  # as they were when it settled, if they came later
    "trace",  # what later rounds need of it
    "scored",  # the keys of the rows that it was judged on
]


@dataclass(frozen=True)
class StoredRound:
    task: str
    number: int
    state: str
    opened_at: float
    closed_at: float | None
    lap: int
    reused: bool
    announcement: bytes

    @cached_property
    def announced(self) -> Announcement:
        return Announcement.parse(unpack(self.announcement))

    @cached_property
    def hash(self) -> str:
        return digest(self.announcement)


def dump_keys(keys: Keys) -> bytes:
    return keys.astype("<u8").tobytes()


def load_keys(content: bytes) -> Keys:
    return np.frombuffer(content, "<u8")


class RoundStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def add(self, stored: StoredRound, rules: Rules, parts: dict[Part, bytes]) -> None:
        self._run(
            "INSERT OR IGNORE INTO rules VALUES (?, ?)",
            (stored.announced.rules_hash, rules.model_dump_json()),
        )
        self._run(
            "INSERT INTO rounds VALUES (?, ?, 'open', ?, NULL, ?, ?, ?)",
            (stored.task, stored.number, stored.opened_at, stored.lap, stored.reused, stored.announcement),
        )
        for name, content in parts.items():
            self.put_part(stored.task, stored.number, name, content)

    def close(self, task: str, number: int, closed_at: float) -> None:
        self._run(
            "UPDATE rounds SET state = 'closed', closed_at = ? WHERE task = ? AND number = ?",
            (closed_at, task, number),
        )
        self.drop_part(task, number, "rows")

    def mark_settled(self, task: str, number: int) -> None:
        self._run("UPDATE rounds SET state = 'settled' WHERE task = ? AND number = ?", (task, number))
        self.drop_part(task, number, "terms")
        self.drop_part(task, number, "consensus")

    def get(self, task: str, number: int) -> StoredRound | None:
        return next(self._select("WHERE task = ? AND number = ?", task, number), None)

    def latest(self, task: str) -> StoredRound | None:
        return next(self._select("WHERE task = ? ORDER BY number DESC LIMIT 1", task), None)

    def after(self, task: str, number: int) -> Iterator[StoredRound]:
        return self._select("WHERE task = ? AND number > ? ORDER BY number", task, number)

    def unsettled(self) -> list[StoredRound]:
        return list(self._select("WHERE state != 'settled' ORDER BY task, number"))

    def rules(self, rules_hash: str) -> Rules:
        return Rules.model_validate_json(
            self._run("SELECT content FROM rules WHERE hash = ?", (rules_hash,)).fetchone()[0]
        )

    def put_part(self, task: str, number: int, name: Part, content: bytes) -> None:
        self._run("INSERT INTO parts VALUES (?, ?, ?, ?)", (task, number, name, content))

    def find_part(self, task: str, number: int, name: Part) -> bytes | None:
        row = self._run(
            "SELECT content FROM parts WHERE name = ? AND task = ? AND round = ?", (name, task, number)
        ).fetchone()
        return None if row is None else bytes(row[0])

    def part(self, task: str, number: int, name: Part) -> bytes:
        content = self.find_part(task, number, name)
        if content is None:
            raise LookupError(f"the ledger lacks the {name} of {task} round {number}")
        return content

    def drop_part(self, task: str, number: int, name: Part) -> bool:
        """Whether it was there."""
        return (
            self._run(
                "DELETE FROM parts WHERE name = ? AND task = ? AND round = ?", (name, task, number)
            ).rowcount
            > 0
        )

    def drop_answers(self, task: str, number: int) -> None:
        self._run("DELETE FROM answers WHERE task = ? AND round = ?", (task, number))

    def draws(self, task: str) -> Iterator[tuple[int, Keys]]:
        """The lap and row keys of each round, oldest first."""
        rows = self._run(
            "SELECT lap, content FROM rounds JOIN parts ON name = 'keys' AND parts.task "
            "= rounds.task AND round = number WHERE rounds.task = ? ORDER BY number",
            (task,),
        )
        return ((lap, load_keys(content)) for lap, content in rows)

    def add_answer(self, task: str, number: int, node: str, signed: bytes, spend: Spend | None) -> None:
        epsilon, delta = (spend.epsilon, spend.delta) if spend else (None, None)
        self._run(
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", (task, number, node, epsilon, delta, signed)
        )

    def answer(self, task: str, number: int, node: str) -> bytes | None:
        row = self._run(
            "SELECT signed FROM answers WHERE task = ? AND round = ? AND node = ?", (task, number, node)
        ).fetchone()
        return None if row is None else bytes(row[0])

    def answers(self, task: str, number: int) -> Iterator[tuple[bytes, Spend | None]]:
        """One at a time, in the order of their nodes' ids."""
        rows = self._run(
            "SELECT signed, epsilon, delta FROM answers WHERE task = ? AND round = ? ORDER BY node",
            (task, number),
        )
        return (
            (signed, None if epsilon is None else Spend(epsilon, delta)) for signed, epsilon, delta in rows
        )

    def answerers(self, task: str, number: int) -> list[str]:
        return [
            node
            for (node,) in self._run("SELECT node FROM answers WHERE task = ? AND round = ?", (task, number))
        ]

    def _select(self, condition: str, *values: object) -> Iterator[StoredRound]:
        rows = self._run(f"SELECT * FROM rounds {condition}", values).fetchall()
        return (StoredRound(*row[:6], bool(row[6]), row[7]) for row in rows)  # type: ignore[call-arg]
