"""The node's side of metered queries: find the task, and resend one query until it is answered."""

from meritnet.protocol import limits
from meritnet.protocol.clients.catalogue import CatalogueClient
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.encoding import pack, unpack
from meritnet.protocol.wire.messages import Message, Query, QueryReply, QueryResult, TrainingOffer

RESEND_SECONDS = 2.0
SENDS_BEFORE_WARNING = 4


class Querier(CatalogueClient):
    roles = ("node",)
    outcome: QueryResult | str | None = None  # or the reason for a refusal
    _coordinator = ""
    _query: Query | None = None
    _resend_at = 0.0
    _sends = 0

    def choose(self, task: str) -> TrainingOffer:
        """Once `done`."""
        for coordinator, catalogue in self.catalogues.items():
            for offer in catalogue.tasks:
                if offer.name == task and offer.training:
                    self._coordinator = coordinator
                    return offer.training
        raise UsageError(f"no coordinator here has a task {task} with a training table; see `meritnet tasks`")

    def ask(self, query: Query, now: float) -> None:
        if self._query is not None:
            raise UsageError("a meter answers one query at a time, and the last is still open")
        self._query, self.outcome, self._sends = query, None, 0
        self._resend_at = self.wake_at = now

    def abandon(self) -> None:
        """Stop waiting for the open query, if there is one."""
        self._query = None

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        super().on_message(coordinator, message, raw, now)
        asked = pack(self._query.fields()) if self._query and coordinator == self._coordinator else None
        if isinstance(message, QueryReply) and pack(message.query.fields()) == asked:
            if message.sealed is None:
                self.outcome = message.refusal or "no reason was given"
            else:
                content = self.identity.unseal(message.sealed)
                self.outcome = QueryResult.parse(unpack(content, limits.MAX_QUERY_CELLS))
            self._query = None

    def on_time(self, now: float) -> float:
        if self._query is None:
            return super().on_time(now)
        if now >= self._resend_at:
            self.send(self._coordinator, self._query)
            self._resend_at, self._sends = now + RESEND_SECONDS, self._sends + 1
            if self._sends == SENDS_BEFORE_WARNING:
                self.log.warning("waiting for the coordinator to answer a query")
        return self._resend_at
