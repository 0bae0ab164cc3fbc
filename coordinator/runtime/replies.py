"""Replies to whoever asks for a status, rows, records, a reading of the meter or their own line."""

import functools

from meritnet.coordinator.privacy.meter import answer_query
from meritnet.coordinator.rounds.publisher import line_message
from meritnet.coordinator.rounds.row_access import send_key
from meritnet.coordinator.rounds.runner import RoundRunner
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.runtime.heartbeat import Heartbeat
from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import seal
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.chunks import Upload, stride_for
from meritnet.protocol.transport.topics import Role
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.encoding import pack


class Responder:
    def __init__(self, runner: RoundRunner, heartbeat: Heartbeat, now: float) -> None:
        self.asked_at = now  # when the latest request came
        self._runner = runner
        self._heartbeat = heartbeat
        self._tasks, self._ledger, self._outbox = runner.tasks, runner.ledger, runner.outbox
        self._record = functools.lru_cache(maxsize=4)(self._load_record)
        self._public_data = functools.cache(self._offer_public_data)
        self.catalogue = functools.cache(self._make_catalogue)

    def clear_caches(self) -> None:
        self.catalogue.cache_clear()
        self._public_data.cache_clear()

    def handle(self, sender: str, role: Role, request: m.Message, now: float) -> None:
        if not self._runner.admission.allows_request(sender, request, now):
            raise BadMessage("its key is asking too often", "rate")
        match request:
            case m.StatusRequest():
                self._outbox.direct(sender, self._heartbeat.status(now), role)
            case m.CallRequest():
                if current := self._open_round(request.task):
                    call = current.call(self._runner.clock.estimate(now), self._outbox.max_packet)
                    self._outbox.direct(sender, call, bulk=True)
            case m.KeyRequest():
                if (current := self._open_round(request.task)) and current.number == request.round:
                    send_key(self._outbox, self._runner.admission, current, sender)
            case m.Fetch():
                self._fetch(sender, role, request)
            case m.Query():
                if self._runner.running:  # not before the ledger is known to be the latest
                    self._answer_query(sender, request)
            case m.EarlierRequest():
                why = "this coordinator serves customers in a newer way; upgrade meritnet, and ask again"
                self._outbox.direct(
                    sender, m.EarlierOutcome(request=request.id, attempt=request.attempt, refusal=why), role
                )
            case m.LineRequest():
                self._send_line(sender, request)
            case _:
                raise BadMessage("a coordinator takes no message of its type")
        self.asked_at = now

    def _open_round(self, task: str) -> OpenRound | None:
        return self._tasks[task].schedule.current if task in self._tasks else None

    def _fetch(self, sender: str, role: Role, request: m.Fetch) -> None:
        match request.resource.split("/"):
            case ["rows", task, _] if role == "node" and (current := self._open_round(task)):
                self._send_rows(sender, current, request)
                return
            case ["result" | "weights" as what, number] if (
                number.isdigit() and 0 < int(number) <= self._runner.settler.sequence
            ):
                upload = self._record(what, int(number))
            case ["public", task] if task in self._tasks and (public := self._public_data(task)):
                upload = public
            case ["tasks"]:
                upload = self.catalogue()
            case _:
                return
        for chunk in upload.chunks(request.chunks):
            self._outbox.direct(sender, chunk, role, bulk=True)

    def _send_rows(self, node: str, current: OpenRound, request: m.Fetch) -> None:
        """A chunk is broadcast once, when the quickest node asks. A node that misses it is served alone."""
        if current.rows.resource != request.resource:
            return
        wanted = [n for n in request.chunks if not (request.shared and n in current.broadcast_chunks)]
        for chunk in current.rows.chunks(wanted):
            if chunk.index not in current.broadcast_chunks:
                current.broadcast_chunks.add(chunk.index)
                self._outbox.broadcast(self._outbox.topics.task(current.stored.task), chunk, bulk=True)
            else:
                self._outbox.direct(node, chunk, bulk=True)

    def _send_line(self, node: str, ask: m.LineRequest) -> None:
        results = self._ledger.results
        closed = self._tasks[ask.task].closed if ask.task in self._tasks else []
        if sequence := results.sequence_of(ask.task, ask.round):
            line = results.line(sequence, node)
            self._outbox.direct(
                node, line_message(results.head(sequence), line.to_record() if line else None)
            )
        elif any(entry.stored.number == ask.round and entry.waits for entry in closed):
            self._outbox.direct(node, m.Line(task=ask.task, round=ask.round, waiting=True))

    def _answer_query(self, node: str, query: m.Query) -> None:
        task = self._tasks[query.task].resolved if query.task in self._tasks else None
        try:
            self._runner.admission.check_member(node)
            if task is None or task.training is None:
                raise BadMessage("the task has no training table")
            # The reply repeats the query, and a value takes nine bytes.
            room = (stride_for(self._outbox.max_packet) - len(pack(query.fields()))) // 9
            reading = answer_query(
                self._ledger, task.training, node, query, min(limits.MAX_QUERY_CELLS, room)
            )
            self._outbox.direct(node, m.QueryReply(query=query, sealed=seal(node, pack(reading.fields()))))
        except BadMessage as error:
            self._outbox.direct(node, m.QueryReply(query=query, refusal=str(error)))

    def _load_record(self, what: str, sequence: int) -> Upload:
        load = self._ledger.results.content if what == "result" else self._ledger.results.weights
        return Upload(f"{what}/{sequence}", load(sequence), self._outbox.max_packet)

    def _make_catalogue(self) -> Upload:
        offers = [
            task.resolved.offer(self._outbox.max_packet) for task in self._tasks.values() if task.resolved
        ]
        return Upload("tasks", pack(m.Catalogue(tasks=offers).fields()), self._outbox.max_packet)

    def _offer_public_data(self, task: str) -> Upload | None:
        resolved = self._tasks[task].resolved
        public = resolved.public if resolved else None
        return Upload(f"public/{task}", public.content, self._outbox.max_packet) if public else None
