"""Replies to whoever asks for rows, records, a reading of the meter or their own line."""

import functools
from collections.abc import Mapping
from typing import Any

from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.outbox import Post
from meritnet.coordinator.privacy.meter import read_meter
from meritnet.coordinator.rounds.task_runner import Task
from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import seal
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.signing import Record
from meritnet.protocol.transport.chunks import Upload, stride_for
from meritnet.protocol.transport.topics import Role
from meritnet.protocol.wire.encoding import pack
from meritnet.protocol.wire.messages import Ask, Catalogue, Fetch, Line, NodeLine, Query, Reply


def line_message(head: Record, line: dict[str, Any] | None) -> Line:
    return Line(
        task=head["task"],
        round=head["round"],
        sequence=head["sequence"],
        void=head["void"],
        line=(line and NodeLine(**line)) or None,
    )


class Enquiries:
    def __init__(self, tasks: Mapping[str, Task], ledger: Ledger, post: Post) -> None:
        self._tasks = tasks
        self._ledger = ledger
        self._post = post
        self._record = functools.lru_cache(maxsize=4)(self._load_record)
        self.catalogue = functools.cache(self._make_catalogue)

    def fetch(self, sender: str, role: Role, request: Fetch, tip: int) -> None:
        match request.resource.split("/"):
            case ["rows", name, _] if role == "node" and name in self._tasks:
                self._send_rows(sender, self._tasks[name], request)
                return
            case ["result" | "weights" as kind, sequence] if sequence.isdigit() and 0 < int(sequence) <= tip:
                upload = self._record(kind, int(sequence))
            case ["tasks"]:
                upload = self.catalogue()
            case _:
                return
        for chunk in upload.chunks(request.chunks):
            self._post.direct(sender, chunk, role, bulk=True)

    def tell_line(self, node: str, ask: Ask) -> None:
        sequence = self._ledger.results.sequence_of(ask.task, ask.round)
        head = None if sequence is None else self._ledger.results.head(sequence)
        if head is not None:
            self._post.direct(node, line_message(head, self._ledger.results.line(head["sequence"], node)))
        elif ask.task in self._tasks and any(
            closed.stored.number == ask.round and not closed.has_labels
            for closed in self._tasks[ask.task].closed
        ):
            self._post.direct(node, Line(task=ask.task, round=ask.round, waiting=True))

    def answer_query(self, node: str, query: Query, admission: Admission) -> None:
        task = self._tasks.get(query.task)
        try:
            admission.check_member(node)
            if task is None or task.plan is None or task.plan.training is None:
                raise BadMessage("the task has no training table")
            # The reply repeats the query, and a value takes nine bytes.
            max_cells = min(
                limits.MAX_QUERY_CELLS, (stride_for(self._post.max_packet) - len(pack(query.fields()))) // 9
            )
            reading = read_meter(self._ledger.spends, task.plan.training, node, query, max_cells)
            self._post.direct(node, Reply(query=query, sealed=seal(node, pack(reading.fields()))))
        except BadMessage as error:
            self._post.direct(node, Reply(query=query, refusal=str(error)))

    def _send_rows(self, node: str, task: Task, request: Fetch) -> None:
        broadcast = task.broadcast
        if broadcast is None or broadcast.rows.resource != request.resource:
            return
        # The quickest node sets the pace of the one broadcast; whoever falls out of it is served alone.
        wanted = [
            index for index in request.chunks if not (request.shared and index in broadcast.shared_chunks)
        ]
        for chunk in broadcast.rows.chunks(wanted):
            if request.shared:
                broadcast.shared_chunks.add(chunk.index)
                self._post.broadcast(self._post.topics.task(task.name), chunk, bulk=True)
            else:
                self._post.direct(node, chunk, bulk=True)

    def _load_record(self, kind: str, sequence: int) -> Upload:
        results = self._ledger.results
        content = results.content(sequence) if kind == "result" else results.weights(sequence)
        return Upload(f"{kind}/{sequence}", content or b"", self._post.max_packet)

    def _make_catalogue(self) -> Upload:
        offers = [task.plan.offer() for task in self._tasks.values() if task.plan]
        return Upload("tasks", pack(Catalogue(tasks=offers).fields()), self._post.max_packet)
