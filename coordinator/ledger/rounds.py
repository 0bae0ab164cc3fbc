"""Rounds and their answers in the ledger."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from enum import StrEnum

from meritnet.coordinator.domain.keys import Keys, load_keys
from meritnet.coordinator.domain.labels import CommittedLabels, Truth
from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.domain.rounds import RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger.database import Store
from meritnet.coordinator.ledger.results import LAST


class Part(StrEnum):
    """A round's large parts. The values are their names in the ledger and in bundles, and never change."""

    ROWS = "rows"  # as they were broadcast
    ROWS_KEY = "rows_key"  # under which they are encrypted for members; it is dropped with them
    SETTINGS = "terms"
    KEYS = "keys"  # of its rows, which now count as used
    FEATURE_KEYS = "likeness"  # under private scores, the keys that its rows would have without their ids
    COMMITTED_LABELS = "secret"
    LOSS = "loss"  # the source of the operator's function, until the round has settled
    RELEASE = "noised"  # its statistics under private scores, which are drawn only once
    CONSENSUS = "consensus"  # the summary for its result
    FINAL_LABELS = "labels"  # as they were when it settled, if they came later
    ARRIVED_LABELS = "arrived"  # with `settle_after`: when the last one came, and their latest values
    FORECAST = "forecast"  # its joint answer, until it has settled
    SAMPLE = "trace"
    SCORED_KEYS = "scored"  # of the rows that it was judged on
    STACKING = "stacking"  # as it left it
    LABELLED = "labelled"  # the answers that the joint answer is learnt from, while they are among the latest
    POOL_CHANGE = "checks"  # only under version 2 of the rules
    INVENTORY = "inventory"  # of the task's rows. It belongs to no round; see `put_large_part`


PIECE_BYTES = 2**24


class RoundStore(Store):
    def add(self, stored: StoredRound, rules: Rules) -> None:
        statement = "INSERT INTO rules VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.write(statement, stored.announced.rules_hash, rules.dump().decode())
        self._db.write("INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(stored))
        self._db.count("opened_rounds")

    def update_state(self, stored: StoredRound) -> None:
        statement = "UPDATE rounds SET state = ?, closed_at = ? WHERE task = ? AND number = ?"
        self._db.write(statement, stored.state, stored.closed_at, stored.task, stored.number)
        if stored.state == "closed":
            self._db.count("closed_rounds")

    def find(self, task: str, number: int) -> StoredRound | None:
        return next(self._select("WHERE task = ? AND number = ?", task, number), None)

    def get(self, task: str, number: int) -> StoredRound:
        if (stored := self.find(task, number)) is None:
            raise LookupError(f"the ledger lacks {task} round {number}")
        return stored

    def latest(self, task: str) -> StoredRound | None:
        return next(self._select("WHERE task = ? ORDER BY number DESC LIMIT 1", task), None)

    def latest_ordinary(self, task: str, most: int) -> list[StoredRound]:
        """Those that carried no customers' rows, newest first."""
        return list(
            self._select("WHERE task = ? AND for_requests = 0 ORDER BY number DESC LIMIT ?", task, most)
        )

    def latest_for_requests(self, task: str) -> StoredRound:
        return next(self._select("WHERE task = ? AND for_requests = 1 ORDER BY number DESC LIMIT 1", task))

    def after(self, task: str, number: int) -> Iterator[StoredRound]:
        return self._select("WHERE task = ? AND number > ? ORDER BY number", task, number)

    def unsettled(self) -> list[StoredRound]:
        return list(self._select("WHERE state != 'settled' ORDER BY task, number"))

    def rules(self, stored: StoredRound) -> Rules:
        query = "SELECT content FROM rules WHERE hash = ?"
        return Rules.load(self._db.value(query, stored.announced.rules_hash))

    def settings(self, stored: StoredRound) -> RoundSettings:
        return RoundSettings.load(self.part(stored.task, stored.number, Part.SETTINGS))

    def committed_truth(self, stored: StoredRound) -> Truth:
        return CommittedLabels.load(self.part(stored.task, stored.number, Part.COMMITTED_LABELS)).truth

    def put_parts(self, stored: StoredRound, parts: Mapping[Part, bytes]) -> None:
        for part, content in parts.items():
            self._db.write("INSERT INTO parts VALUES (?, ?, ?, ?)", stored.task, stored.number, part, content)

    def put_large_part(self, task: str, part: Part, content: bytes) -> None:
        """Replaces a part of the whole task. Its pieces are numbered in place of rounds, as one value has a limit."""
        self._db.write("DELETE FROM parts WHERE name = ? AND task = ?", part, task)
        for number, start in enumerate(range(0, len(content), PIECE_BYTES)):
            piece = content[start : start + PIECE_BYTES]
            self._db.write("INSERT INTO parts VALUES (?, ?, ?, ?)", task, number, part, piece)

    def large_part(self, task: str, part: Part) -> bytes:
        query = "SELECT content FROM parts WHERE name = ? AND task = ? ORDER BY round"
        return b"".join(piece for (piece,) in self._db.rows(query, part, task))

    def find_part(self, task: str, number: int, part: Part) -> bytes | None:
        query = "SELECT content FROM parts WHERE name = ? AND task = ? AND round = ?"
        content: bytes | None = self._db.value(query, part, task, number)
        return content

    def part(self, task: str, number: int, part: Part) -> bytes:
        if (content := self.find_part(task, number, part)) is None:
            raise LookupError(f"the ledger lacks the part '{part}' of {task} round {number}")
        return content

    def has_part(self, task: str, number: int, part: Part) -> bool:
        query = "SELECT 1 FROM parts WHERE name = ? AND task = ? AND round = ?"
        return bool(self._db.value(query, part, task, number))

    def drop_part(self, task: str, number: int, part: Part) -> None:
        self._db.write("DELETE FROM parts WHERE name = ? AND task = ? AND round = ?", part, task, number)

    def drop_parts_before(self, task: str, number: int, part: Part) -> None:
        self._db.write("DELETE FROM parts WHERE name = ? AND task = ? AND round < ?", part, task, number)

    def parts_before(self, task: str, sequence: int, part: Part) -> Iterator[bytes]:
        """Those of the rounds that settled before that result, newest first."""
        query = (
            "SELECT round, content FROM parts JOIN results USING (task, round) "
            "WHERE name = ? AND task = ? AND sequence < ? AND round < ? ORDER BY round DESC LIMIT 32"
        )
        number = LAST
        while page := list(self._db.rows(query, part, task, sequence, number)):
            yield from (content for _, content in page)
            number = page[-1][0]

    def latest_parts(self, task: str, part: Part) -> Iterator[bytes]:
        """Those of settled rounds, in the order of their results, newest first."""
        return (self.part(task, number, part) for number in self._rounds_with(task, part))

    def keep_latest_parts(self, task: str, part: Part, count: int) -> None:
        for number in self._rounds_with(task, part)[count:]:
            self.drop_part(task, number, part)

    def _rounds_with(self, task: str, part: Part) -> list[int]:
        # As a join in this order, SQLite would walk through all of the task's results.
        sequence = "SELECT sequence FROM results WHERE task = parts.task AND round = parts.round"
        rows = self._db.rows(f"SELECT ({sequence}), round FROM parts WHERE name = ? AND task = ?", part, task)
        return [number for _, number in sorted((tuple(row) for row in rows if row[0]), reverse=True)]

    def draws(self, task: str, after: int = 0) -> Iterator[tuple[int, Keys]]:
        """Each round's number of reshuffles and its row keys, oldest first."""
        query = (
            "SELECT lap, content FROM rounds JOIN parts ON name = ? AND parts.task = rounds.task "
            "AND round = number WHERE rounds.task = ? AND number > ? ORDER BY number"
        )
        return (
            (shuffles, load_keys(keys)) for shuffles, keys in self._db.rows(query, Part.KEYS, task, after)
        )

    def put_answer(
        self, task: str, number: int, node: str, signed: bytes, spend: Spend | None, revision: int
    ) -> None:
        epsilon, delta = (spend.epsilon, spend.delta) if spend else (None, None)
        row = (task, number, node, epsilon, delta, signed, revision)
        self._db.put("answers", "task, round, node", "epsilon, delta, signed, revision", [row])
        self._db.count("answers")

    def revisions(self, task: str, number: int) -> dict[str, int]:
        """Of the nodes that have replaced their answer."""
        query = "SELECT node, revision FROM answers WHERE task = ? AND round = ? AND revision > 0"
        return dict(self._db.rows(query, task, number))

    def answer(self, task: str, number: int, node: str) -> tuple[bytes, Spend | None] | None:
        """The signed answer, and its spend."""
        query = "SELECT signed, epsilon, delta FROM answers WHERE task = ? AND round = ? AND node = ?"
        row = self._db.row(query, task, number, node)
        return row and (row[0], None if row[1] is None else Spend(*row[1:]))

    def answers(self, task: str, number: int, at_once: int = 1) -> Iterator[tuple[str, bytes, Spend | None]]:
        """Each node's id, signed answer and spend, in the order of the ids."""
        query = (
            "SELECT node, signed, epsilon, delta FROM answers WHERE task = ? AND round = ? AND node > ? "
            "ORDER BY node LIMIT ?"
        )
        last = ""
        while page := list(self._db.rows(query, task, number, last, at_once)):
            for last, signed, epsilon, delta in page:
                yield last, signed, None if epsilon is None else Spend(epsilon, delta)

    def answerers(self, task: str, number: int) -> list[str]:
        query = "SELECT node FROM answers WHERE task = ? AND round = ? ORDER BY node"
        return [node for (node,) in self._db.rows(query, task, number)]

    def drop_answers(self, task: str, number: int) -> None:
        self._db.write("DELETE FROM answers WHERE task = ? AND round = ?", task, number)

    def _select(self, condition: str, *values: object) -> Iterator[StoredRound]:
        rows = list(self._db.rows(f"SELECT * FROM rounds {condition}", *values))
        return (StoredRound(*row[:6], bool(row[6]), row[7], bool(row[8])) for row in rows)  # type: ignore[call-arg]
