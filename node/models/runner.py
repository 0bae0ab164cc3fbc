"""A model's answer to a round, and what its owner is told when that fails."""

import logging
from collections.abc import Sequence
from functools import partial
from traceback import StackSummary

from meritnet.node.batch import Batch, ClassOrder
from meritnet.node.models.arranging import InvalidPredictions
from meritnet.node.models.caller import Caller, CallFailed, as_failure, own_frames
from meritnet.node.models.predictions import Predictions, join_parts
from meritnet.node.models.threads import ThreadCall
from meritnet.node.privacy.meter import Meter
from meritnet.node.salvage import RowsFailed, Salvage
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.class_hints import class_hint
from meritnet.protocol.wire.messages import Failure


class ModelRunner:
    def __init__(self, model: object, log: logging.Logger, class_order: ClassOrder = None) -> None:
        self._caller = Caller(model)
        self._log, self._class_order = log, class_order
        self._hung: list[ThreadCall] = []

    async def run(self, batch: Batch, label: str, shape: Sequence[int] = ()) -> Predictions | Failure:
        """The model's answer. Cancel this to give up on it: the log then shows where it was stuck."""
        self._hung = [call for call in self._hung if not call.has_returned]
        if len(self._hung) >= limits.MAX_HUNG_CALLS:
            hung = len(self._hung)
            self._log.error("%s: %d earlier calls of the model still hang; mend it and restart", label, hung)
            return Failure(status="error", reason="earlier calls of the model still hang")
        batch._salvage = salvage = Salvage.for_rows(len(batch), batch._expires_at)
        batch._class_order, paid_queries = self._class_order, Meter.paid_queries

        async def call(rows: slice) -> Predictions:
            try:
                return await self._caller.call(batch, rows, shape, partial(self._note_stuck, label))
            except CallFailed as failed:
                # Each further call could spend more privacy, or pay a server for the same rows again.
                is_costly = Meter.paid_queries != paid_queries or salvage.searches > 1
                if not is_costly and failed.may_be_a_row(is_whole=rows == slice(0, len(batch))):
                    raise RowsFailed from failed.error
                raise

        try:
            answer = join_parts(await salvage.ask(call, len(batch), len(batch)), len(batch), batch._form)
        except CallFailed as failed:
            return self._report_failure(label, failed.error)
        except RowsFailed as failure:
            return self._report_failure(label, failure.__cause__ or failure)
        self._report_salvage(label, salvage, batch)
        if isinstance(answer, Predictions) and (hint := class_hint(answer.values, batch._form)):
            self._log.warning("%s: %s", label, hint)
        return answer

    def _report_failure(self, label: str, error: BaseException) -> Failure:
        if isinstance(error, UsageError):  # from an adapter, and clear without a traceback
            self._log.error("%s: %s", label, error)
        elif not isinstance(error, InvalidPredictions):
            self._log.error("%s: the model raised", label, exc_info=(type(error), error, own_frames(error)))
        return as_failure(error)

    def _report_salvage(self, label: str, salvage: Salvage, batch: Batch) -> None:
        if salvage.failure is None or (salvage.failure.is_too_large and not salvage.left_out):
            return
        news = "all rows were answered in smaller parts, after a call had failed"
        if salvage.left_out:
            news = f"{salvage.left_out:,} of {counted(len(batch), 'row')} left out"
        if failed := sorted(salvage.failed_rows):
            news += f"; the model fails on {listed([batch.ids[row] for row in failed], 5)}"
        if untried := salvage.left_out - len(failed):
            news += f"; no call or no time was left for {untried:,} in parts that failed"
        error = salvage.failure.__cause__ or salvage.failure
        if isinstance(error, UsageError | InvalidPredictions):
            self._log.warning("%s: %s: %s", label, news, error)
        else:
            self._log.warning("%s: %s", label, news, exc_info=(type(error), error, own_frames(error)))

    def _note_stuck(self, label: str, stack: StackSummary, call: ThreadCall | None) -> None:
        self._hung += [call] if call else []
        if stack:
            place = "".join(stack.format()).rstrip()
            self._log.error("%s: the model did not finish in time; it was here:\n%s", label, place)
