"""`Node`: a model, a key and a connection."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from meritnet.node.batch import ClassOrder
from meritnet.node.entry import Entry, Stage
from meritnet.node.models.adapters.table import PredictionTable
from meritnet.node.models.job_runner import JobRunner
from meritnet.node.models.runner import ModelRunner
from meritnet.node.privacy.meter import Meter
from meritnet.node.privacy.querier import Querier
from meritnet.node.serving import JobServer
from meritnet.node.session import Session
from meritnet.protocol import limits
from meritnet.protocol.clients.keys import default_key_path
from meritnet.protocol.clients.trust import choose_trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage, MeritnetError, UsageError
from meritnet.protocol.files import exclusive
from meritnet.protocol.records.receipts import keep_receipts, receipts_path
from meritnet.protocol.text import check_name, printable
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.wire.messages import Failure

log = logging.getLogger("meritnet.node")

DEFAULT_NAME = "node"


class Node:
    """Serves rounds and jobs with `model`: a function of a `Batch`, plain or async, or an object with `predict`.

    A plain function runs in a thread. An async one runs on the caller's loop, which it must not block.
    Without `key`, the key is kept in the user's data folder under `name`. Without `tasks`, all are served.
    `epsilon` and `delta` declare the privacy that training spent, for tasks that charge for it.
    `class_order` names the unnamed columns of an estimator: "task", "sorted", or a list of classes.
    `capacity` is the number of jobs that the model may work on at once. With 0, it answers only rounds.
    `price` is its fee for each row of a job, in whole units.
    """

    def __init__(
        self,
        model: object,
        *,
        broker: str | Sequence[str] = DEFAULT_URL,
        network: str = "default",
        coordinator: str | Sequence[str] = (),
        name: str = DEFAULT_NAME,
        key: PathLike | None = None,
        tasks: str | Sequence[str] = (),
        epsilon: float | None = None,
        delta: float | None = None,
        class_order: ClassOrder = None,
        capacity: int = 1,
        price: int = 0,
        ca_file: PathLike | None = None,
        cert_file: PathLike | None = None,
        key_file: PathLike | None = None,
    ) -> None:
        if not name.strip() or printable(name, limits.MAX_NAME_CHARS) != name:
            raise UsageError(
                f"a node's name is 1 to {limits.MAX_NAME_CHARS} printable characters, and not only spaces"
            )
        if epsilon is None and delta is not None:
            raise UsageError("a declared delta needs its epsilon")
        if not (0 <= (epsilon or 0) < math.inf and 0 <= (delta or 0) <= 1):
            raise UsageError("epsilon must be a finite number, 0 or more, and delta a number from 0 to 1")
        if type(capacity) is not int or not 0 <= capacity <= limits.MAX_CAPACITY:
            raise UsageError(f"capacity must be a whole number from 0 to {limits.MAX_CAPACITY}")
        if type(price) is not int or not 0 <= price <= limits.MAX_PRICE_UNITS:
            way_out = "for fractions, the operator must count in a smaller unit"
            raise UsageError(
                f"the price must be a whole number from 0 to {limits.MAX_PRICE_UNITS:,}; {way_out}"
            )
        self._price = price
        self._capacity = 0 if isinstance(model, PredictionTable) else capacity  # it has no customer's ids
        self._model, self._class_order = model, class_order
        self._spend = (epsilon, delta)
        _log_to_stderr_by_default()
        self._name = name
        self._runner = ModelRunner(model, log, class_order)
        self._broker = Broker.parse(broker, ca_file, cert_file, key_file)
        self._network = check_name(network, "the network")
        self._trust = choose_trust(self._broker, network, coordinator)
        names = [tasks] if isinstance(tasks, str) else tasks
        self._tasks = sorted({check_name(task, "the task") for task in names})
        self._key_path = default_key_path(name) if key is None else Path(key)
        self._identity = Identity.load(self._key_path)

    @property
    def id(self) -> str:
        return self._identity.id

    @asynccontextmanager
    async def meter(self, task: str) -> AsyncIterator[Meter]:
        """Queries on the task's private training table, charged to this node's key."""
        querier = Querier(self._network, self._trust, self._identity)
        async with querier.connect(self._broker) as connection:
            while not querier.done:
                await querier.exchange(connection)
            meter = Meter(querier, connection, task, querier.choose(task))
            await meter.refresh()
            yield meter

    async def run(self, rounds: int | None = None, *, revise: bool = False) -> None:
        """Serve until cancelled, or until this node has heard the outcome of `rounds` rounds.

        With `revise`, it replaces an answer that its key has already given to an open round, if the task allows that.
        Before it ends, it says goodbye and finishes its jobs. A second cancellation cuts that short.
        """
        session = Session(
            self._identity,
            self._network,
            self._trust,
            log,
            name=self._name,
            tasks=self._tasks,
            rounds=rounds,
            spend=self._spend,
            revise=revise,
            capacity=self._capacity,
            price=self._price,
        )
        busy = f"another node is running with the key {self._key_path}; give this one its own --name or --key"
        predicting: dict[Entry, asyncio.Task[None]] = {}
        job_runner = JobRunner(self._model, self._capacity, self._class_order)
        with exclusive(self._key_path, busy):
            log.info("node %s has the id %s", self._name, self.id)
            async with session.connect(self._broker) as connection:
                server = JobServer(session, connection, job_runner)
                try:
                    while not session.finished:
                        await session.exchange(connection)
                        server.start_ready()
                        for entry in [entry for entry in predicting if entry.stage is not Stage.PREDICTING]:
                            predicting.pop(entry).cancel()
                        if session.receipts:
                            self._keep_receipts(session.receipts)
                        while session.ready:
                            entry = session.ready.pop()
                            predicting[entry] = asyncio.create_task(self._predict(session, entry, connection))
                finally:
                    for task in predicting.values():
                        task.cancel()
                    connection.send(session.leave())
                    try:
                        await server.finish()
                    finally:
                        await asyncio.gather(*predicting.values(), return_exceptions=True)
                    if session.receipts:
                        self._keep_receipts(session.receipts)
                    await connection.flush(timeout=1)
        if session.unanswered_round:
            raise MeritnetError(f"{session.unanswered_round} has taken no answer from this run")

    def _keep_receipts(self, receipts: list[bytes]) -> None:
        path = receipts_path(self._key_path)
        try:
            keep_receipts(path, self._network, receipts)
        except OSError as error:
            log.warning("cannot keep a receipt in %s: %s", path, error.strerror)
        receipts.clear()

    async def _predict(self, session: Session, entry: Entry, connection: Connection) -> None:
        content, entry.rows = entry.rows, None
        if content is None:
            return
        try:
            batch = await asyncio.to_thread(entry.decode, content)
        except BadMessage as error:
            log.error("%s: cannot read the rows: %s", entry.label, error)
            session.submit(entry, Failure(status="error", reason="the node could not read the rows"))
        else:
            del content
            batch._expires_at = entry.expires_at
            session.submit(entry, await self._runner.run(batch, entry.label, entry.answer_shape))
        connection.wake()


def _log_to_stderr_by_default() -> None:
    """A node's log is its owner's only view of it, so it is shown unless the program handles logging."""
    root = logging.getLogger("meritnet")
    if not root.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        handler.addFilter(lambda _: not logging.getLogger().handlers)
        root.addHandler(handler)
        root.setLevel(root.level or logging.INFO)
