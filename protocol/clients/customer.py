"""`ask`: the network's joint answer to your own rows."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.clients.keys import default_key_path
from meritnet.protocol.clients.requester import PendingRequest, Requester
from meritnet.protocol.clients.trust import Trust, choose_trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.text import check_name, duration, fold, listed, quoted
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.wire.column_types import as_column, conform
from meritnet.protocol.wire.columns import Array, File, decode_column
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.protocol.wire.messages import JointAnswer, RequestOffer, TaskOffer

DEFAULT_KEY_NAME = "customer"
FINDING_SECONDS = 30.0  # for a coordinator to answer at all
SPARE_SECONDS = 60.0  # beyond the deadlines of the rounds that a part may have to wait for
PART_BYTES = limits.MAX_REQUEST_BYTES - limits.MB  # the rest is for the columns' names and types


class Refused(MeritnetError):
    """The coordinator will not answer, or could not. Nothing is billed for rows without an answer."""

    answered = 0  # the rows of the earlier parts


class TimedOut(MeritnetError):
    """The time is up. The request may still be answered."""


@dataclass(frozen=True, slots=True)
class RowAnswer:
    answer: Any
    agreement: float
    values: dict[str, float]  # each probability, quantile or output

    def to_record(self, row_id: object) -> dict[str, Any]:
        record = {"id": row_id, "answer": self.answer, "agreement": round(self.agreement, 6)}
        for name, value in self.values.items():
            while name in record:
                name += "_"
            record[name] = value
        return record


class Customer:
    """One connection, on which any number of requests may wait at once."""

    def __init__(
        self, requester: Requester, connection: Connection, pump: "asyncio.Task[None]", stepped: asyncio.Event
    ) -> None:
        self._requester, self._connection, self._pump, self._stepped = requester, connection, pump, stepped

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        broker: Broker,
        network: str,
        trust: Trust,
        task: str,
        key: PathLike | None,
        timeout: float | None = None,
    ) -> AsyncIterator[Self]:
        identity = Identity.load(default_key_path(DEFAULT_KEY_NAME) if key is None else Path(key))
        requester = Requester(identity, network, trust, check_name(task, "the task"))
        stepped = asyncio.Event()  # set whenever the requester may have changed

        async def pump() -> None:
            try:
                while True:
                    await requester.exchange(connection)
                    stepped.set()
            finally:
                stepped.set()

        async with requester.connect(broker, quiet=True) as connection:
            customer = cls(requester, connection, asyncio.create_task(pump()), stepped)
            try:
                silence = f"no coordinator answers on the network {network!r} at {broker}"
                await customer._wait(lambda: requester.offer is not None, timeout or FINDING_SECONDS, silence)
                yield customer
            finally:
                customer._pump.cancel()
                await asyncio.gather(customer._pump, return_exceptions=True)

    @property
    def id(self) -> str:
        return self._requester.identity.id

    @property
    def offer(self) -> TaskOffer:
        assert self._requester.offer is not None
        return self._requester.offer

    @property
    def hears_coordinator(self) -> bool:
        return max(self._requester.live_until.values()) > time.monotonic()

    async def until_lost(self) -> None:
        """Raises once the connection has failed for good."""
        await asyncio.shield(self._pump)

    @property
    def terms(self) -> RequestOffer:
        if self.offer.requests is None:
            way_out = "its operator can allow them with the key `customers`"
            raise Refused(f"task {self.offer.name} takes no customers; {way_out}")
        return self.offer.requests

    def typed_columns(self, rows: Any) -> dict[str, Array]:
        """The task's columns of a data frame or a dict of columns. Other columns never leave this process."""
        names = list(rows) if isinstance(rows, Mapping) else getattr(rows, "columns", None)
        if names is None:
            raise UsageError(
                f"the rows must be a data frame or a dict of columns, not a {type(rows).__name__}"
            )
        given = {fold(str(name)): name for name in names} | {str(name): name for name in names}
        found = {one.name: given.get(one.name, given.get(fold(one.name))) for one in self.terms.columns}
        if lacking := [name for name, own in found.items() if own is None]:
            problem = f"the rows lack the column {listed(lacking)}, which task {self.offer.name} needs"
            raise UsageError(f"{problem}; they have {listed(names) or 'none'}")
        columns = {
            one.name: conform(as_column(rows[found[one.name]], one), one) for one in self.terms.columns
        }
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise UsageError(f"the columns have different lengths: {listed(sorted(lengths))}")
        return columns

    async def ask(
        self,
        columns: dict[str, Array],
        request_id: str | None = None,
        timeout: float | None = None,
        show_progress: Callable[[int], None] = lambda rows: None,
    ) -> list[RowAnswer]:
        """`columns` come from `typed_columns`. They go in parts, one after another, and `timeout` is for each."""
        seed = secrets.token_hex(16) if request_id is None else request_id
        total = _row_count(columns)
        answers: list[RowAnswer] = []
        for part in _parts(columns, self.terms.rows):
            salt = bytes.fromhex(digest(pack([seed.encode(errors="replace"), part.start])))
            rows = {name: values[part] for name, values in columns.items()}
            try:
                answer = await self._answer(self._requester.add(rows, salt, total - part.stop), timeout)
            except Refused as error:
                error.answered = part.start
                raise
            answers += _row_answers(answer)
            show_progress(len(answers))
        return answers

    async def _answer(self, request: PendingRequest, timeout: float | None) -> JointAnswer:
        self._connection.wake()
        request.callers += 1
        try:
            seconds = timeout or SPARE_SECONDS + 3 * self.offer.deadline
            await self._wait(lambda: request.is_done, seconds, f"no answer came within {duration(seconds)}")
        finally:
            request.callers -= 1
            if not request.callers and not request.is_done:
                del self._requester.pending[request.id]
        if request.answer is None:
            raise Refused(f"the request is refused: {request.refusal}")
        return request.answer

    async def _wait(self, condition: Callable[[], bool], seconds: float, otherwise: str) -> None:
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    if self._pump.done():
                        self._pump.result()
                    self._stepped.clear()
                    await self._stepped.wait()
        except TimeoutError:
            raise TimedOut(otherwise) from None


def _row_count(columns: dict[str, Array]) -> int:
    return len(next(iter(columns.values())))


def _row_answers(joint: JointAnswer) -> Iterator[RowAnswer]:
    values = {one.name: decode_column(one).tolist() for one in joint.columns}
    for row, agreement in enumerate(decode_column(joint.agreement).tolist()):
        yield RowAnswer(joint.answers[row], agreement, {name: values[name][row] for name in values})


def _parts(columns: dict[str, Array], most_rows: int) -> list[slice]:
    sizes = np.cumsum(np.sum([_row_bytes(values) for values in columns.values()], axis=0))
    parts, start = [], 0
    while start < len(sizes):
        fitting = int(np.searchsorted(sizes, PART_BYTES + (sizes[start - 1] if start else 0), side="right"))
        if fitting == start:
            raise UsageError(f"row {start + 1:,} is over the limit of {PART_BYTES // limits.MB} MB")
        parts.append(slice(start, start := min(fitting, start + most_rows)))
    return parts


def _row_bytes(values: Array) -> Array:
    if values.dtype != object:
        return np.full(len(values), values[:1].nbytes)
    contents = (cell.data if isinstance(cell, File) else str(cell).encode() for cell in values)
    return np.array([32 + len(content) for content in contents], int)


async def ask(
    rows: Any,
    *,
    task: str,
    broker: str | Sequence[str] = DEFAULT_URL,
    network: str = "default",
    coordinator: str | Sequence[str] = (),
    id: str | None = None,
    key: PathLike | None = None,
    timeout: float | None = None,
    request_id: str | None = None,
    ca_file: PathLike | None = None,
    cert_file: PathLike | None = None,
    key_file: PathLike | None = None,
) -> list[dict[str, Any]]:
    """The network's answer to `rows`, a data frame or a dict of columns. The nodes see these rows.

    Returns a dictionary for each row, in order, with `id`, `answer` and `agreement`, and with each probability
    or quantile. The id is the row's value in the column `id`, or else its number from 1.
    Rows that are sent again with the same `request_id` get the same answer, and are counted once.
    Raises `MeritnetError` if the request is refused, or if a part of it has no answer after `timeout` seconds.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError("the timeout must be above 0 seconds")
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    trust = choose_trust(address, check_name(network, "the network"), coordinator)
    async with Customer.connect(address, network, trust, task, key, timeout) as customer:
        columns = customer.typed_columns(rows)
        if id is not None and id not in rows:
            raise UsageError(f"the rows have no column {quoted(id)} for the id")
        count = _row_count(columns)
        ids = range(1, count + 1) if id is None else np.asarray(rows[id], object).tolist()
        if len(ids) != count:
            raise UsageError(f"the column {quoted(id)} has another length than the others")
        return list(map(RowAnswer.to_record, await customer.ask(columns, request_id, timeout), ids))
