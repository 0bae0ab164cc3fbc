"""What a customer calls from Python. Each call has a connection of its own."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import numpy as np

from meritnet.protocol.clients import request_rows
from meritnet.protocol.clients.customer import Customer
from meritnet.protocol.clients.feedback import labelled_rows, verdict_records
from meritnet.protocol.clients.row_answers import to_records
from meritnet.protocol.clients.trust import choose_trust
from meritnet.protocol.clients.typed_rows import complete_rows
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import check_name, quoted
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike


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
    """The network's answer to `rows`, a data frame or a dict of columns. The nodes that answer see these rows.

    Returns a dictionary for each row, in order, with `id`, `answer` and `agreement`, each probability or quantile,
    `confidence` (or `lower` and `upper`), `cost` and `answer_id`. The answer is None if no node could answer the row,
    or if it lacks a value that the task's own rows always have.
    The id is the row's value in the column `id`, or else its number from 1.
    Rows that are sent again with the same `request_id` get the same answer, and are counted once.
    Raises `MeritnetError` if the request is refused, or if a part of it has no answer after `timeout` seconds.
    """
    if not isinstance(request_id, str | None):
        raise UsageError("the request_id must be text; make it so with str()")
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    async with _connect(address, network, coordinator, task, key, timeout) as customer:
        columns, left_out = complete_rows(rows, customer.terms.columns, task)
        if id is not None and id not in rows:
            raise UsageError(f"the rows have no column {quoted(id)} for the id")
        count = request_rows.row_count(columns) + len(left_out)
        ids = range(1, count + 1) if id is None else np.asarray(rows[id], object).tolist()
        if len(ids) != count:
            raise UsageError(f"the column {quoted(id)} has another length than the others")
        with customer.call(timeout) as call:
            return to_records(await call.ask(columns, request_id), ids, left_out)


async def send_feedback(
    labels: Any,
    *,
    task: str,
    broker: str | Sequence[str] = DEFAULT_URL,
    network: str = "default",
    coordinator: str | Sequence[str] = (),
    key: PathLike | None = None,
    timeout: float | None = None,
    ca_file: PathLike | None = None,
    cert_file: PathLike | None = None,
    key_file: PathLike | None = None,
) -> list[dict[str, Any]]:
    """Send the true labels of rows that were answered to this key.

    `labels` is a data frame, a dict of columns or a list of dicts, with `answer_id` and `label`.
    Returns a dictionary for each row, in order, with `answer_id`, `outcome`, and a `reason` unless that is "accepted".
    A row counts once, however often it is sent.
    Raises `MeritnetError` if this key may send no feedback, or if a part has no reply after `timeout` seconds.
    """
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    async with _connect(address, network, coordinator, task, key, timeout) as customer:
        rows = labelled_rows(labels, customer.offer)
        return verdict_records(rows, await customer.send_feedback(rows, timeout))


def _connect(
    broker: Broker,
    network: str,
    coordinator: str | Sequence[str],
    task: str,
    key: PathLike | None,
    timeout: float | None,
) -> AbstractAsyncContextManager[Customer]:
    if timeout is not None and not timeout > 0:
        raise UsageError("the timeout must be above 0 seconds")
    trust = choose_trust(broker, check_name(network, "the network"), coordinator)
    return Customer.connect(broker, network, trust, task, key, timeout)
