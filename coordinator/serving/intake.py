"""Whether a customer's request may be answered."""

from meritnet.coordinator.serving.relaying import RelayGuard, row_hashes
from meritnet.coordinator.serving.requests import Refusal
from meritnet.coordinator.serving.task_view import TaskView
from meritnet.coordinator.tasks.request_terms import RequestTerms
from meritnet.protocol import limits
from meritnet.protocol.clients.request_rows import CELL_BYTES, size_of
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import counted
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.serving import Requests


def terms_for(customer: str, name: str, task: TaskView | None) -> RequestTerms:
    if task is None:
        raise Refusal("closed", f"there is no task {name}")
    if (terms := task.resolved.requests) is None:
        raise Refusal(
            "closed", f"task {name} takes no customers; its operator can allow them with the key `customers`"
        )
    if not terms.admits(customer):
        way_out = f"ask the operator to add its id, {customer}"
        raise Refusal("not_a_customer", f"this key is not a customer of task {name}; {way_out}")
    if task.closed:
        raise Refusal("closed", f"task {name} takes no requests now: {task.closed}")
    return terms


def wire_bytes(message: Requests) -> int:
    """Of its rows, counted as a client does."""
    cells = (cell for one in message.columns for cell in one.files or one.values or ())
    return sum(len(one.data) for one in message.columns) + sum(CELL_BYTES + len(cell or "") for cell in cells)


def read_rows(terms: RequestTerms, message: Requests) -> tuple[dict[str, Array], float]:
    """The rows of all its requests, and the mean bytes of one."""
    rows = sum(request.rows for request in message.requests)
    if (
        max(request.rows for request in message.requests) <= terms.most_rows
        and wire_bytes(message) <= limits.MAX_REQUEST_BYTES
    ):
        try:
            columns = terms.read_rows(message.columns, rows)
        except (UsageError, BadMessage) as error:
            raise Refusal("bad_rows", str(error)) from None
        # In the task's types they may be larger than they came, and no node would take their job.
        if (size := size_of(columns)) <= limits.MAX_REQUEST_BYTES:
            return columns, size / rows
    most = f"{counted(terms.most_rows, 'row')} and {limits.MAX_REQUEST_BYTES // limits.MB} MB"
    raise Refusal("bad_rows", f"one request may have at most {most}; send the rows in parts")


class RelayCheck:
    """For the rows of one message."""

    def __init__(self, guard: RelayGuard | None, columns: dict[str, Array]) -> None:
        self._guard, self._hashes = guard, row_hashes(columns) if guard else []

    def check(self, start: int, rows: int) -> None:
        if self._guard and not self._guard.allows(self._hashes[start : start + rows]):
            problem = f"it has more rows of the open round {self._guard.round} than chance explains"
            raise Refusal("open_round", f"{problem}; ask again once that round has closed")
