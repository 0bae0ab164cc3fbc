"""Calling a model so that whatever it does, the node carries on."""

import asyncio
import contextlib
import inspect
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from meritnet.node.batch import Batch, ClassOrder
from meritnet.node.models.adapters.estimator import is_estimator, predict_with_estimator
from meritnet.node.models.arranging import InvalidPredictions
from meritnet.node.models.errors import ServerError
from meritnet.node.models.predictions import Predictions, join_parts, read_predictions
from meritnet.node.privacy.meter import Meter
from meritnet.node.salvage import RowsFailed, Salvage
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.class_hints import class_hint
from meritnet.protocol.wire.messages import Failure

Predict = Callable[[Batch], Any]


class ModelRunner:
    def __init__(self, model: object, log: logging.Logger, class_order: ClassOrder = None) -> None:
        own = getattr(model, "predict", model)
        predict = partial(predict_with_estimator, model) if is_estimator(model) else own
        if not callable(predict):
            kind = type(model).__name__
            raise UsageError(f"a model is a function or an object with a predict method, not a {kind}")
        self._predict: Predict = predict
        self._log, self._class_order = log, class_order
        self._hung: list[threading.Thread] = []

    async def run(self, batch: Batch, label: str, shape: Sequence[int] = ()) -> Predictions | Failure:
        """The model's answer. Cancel this to give up on it: the log then shows where it was stuck."""
        self._hung = [thread for thread in self._hung if thread.is_alive()]
        if len(self._hung) >= limits.MAX_HUNG_CALLS:
            hung = len(self._hung)
            self._log.error("%s: %d earlier calls of the model still hang; mend it and restart", label, hung)
            return Failure(status="error", reason="earlier calls of the model still hang")
        batch._salvage = salvage = Salvage.for_rows(len(batch), batch._expires_at)
        batch._class_order, paid_queries = self._class_order, Meter.paid_queries

        async def call(rows: slice) -> Predictions:
            try:
                return await self._call(batch, rows, label, shape)
            except _CallFailed as failed:
                # Each further call could spend more privacy, or pay a server for the same rows again.
                is_costly = Meter.paid_queries != paid_queries or salvage.searches > 1
                if not is_costly and failed.may_be_a_row(is_whole=rows == slice(0, len(batch))):
                    raise RowsFailed from failed.error
                raise

        try:
            answer = join_parts(await salvage.ask(call, len(batch), len(batch)), len(batch), batch._form)
        except _CallFailed as failed:
            return self._report_failure(label, failed.error)
        except RowsFailed as failure:
            return self._report_failure(label, failure.__cause__ or failure)
        self._report_salvage(label, salvage, batch)
        if isinstance(answer, Predictions) and (hint := class_hint(answer.values, batch._form)):
            self._log.warning("%s: %s", label, hint)
        return answer

    async def _call(self, batch: Batch, rows: slice, label: str, shape: Sequence[int]) -> Predictions:
        returned = await self._in_thread(lambda: self._predict(batch._part(rows)), label)
        if inspect.isawaitable(returned):
            returned = await self._in_loop(returned, label)
        answer: Predictions | Failure = await self._in_thread(
            lambda: read_predictions(returned, rows.stop - rows.start, batch._form, shape), label
        )
        if isinstance(answer, Failure):
            raise _CallFailed(InvalidPredictions(answer.reason))
        return answer

    def _report_failure(self, label: str, error: BaseException) -> Failure:
        if isinstance(error, InvalidPredictions):
            return Failure(status="invalid", reason=str(error))
        if isinstance(error, UsageError):  # from an adapter, and clear without a traceback
            self._log.error("%s: %s", label, error)
            if isinstance(error, ServerError):
                return Failure(status="error", reason="the model's server failed")
            return Failure(status="error", reason="the model does not fit the task's rows")
        self._log.error("%s: the model raised", label, exc_info=(type(error), error, _own_frames(error)))
        # Only the type leaves the node: the message and the traceback may hold its owner's secrets.
        return Failure(status="error", reason=f"the model raised {type(error).__name__}")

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
            self._log.warning("%s: %s", label, news, exc_info=(type(error), error, _own_frames(error)))

    async def _in_loop(self, awaitable: Any, label: str) -> Any:
        try:
            return await awaitable
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if not (task and task.cancelling()):
                raise _CallFailed(error) from None
            self._report_stuck(label, traceback.format_tb(_own_frames(error)))
            raise asyncio.CancelledError from None

    async def _in_thread(self, call: Callable[[], Any], label: str) -> Any:
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[Any] = loop.create_future()

        def work() -> None:
            try:
                value = call()
            except BaseException as error:
                value = _CallFailed(error)
            with contextlib.suppress(RuntimeError):  # the loop has closed meanwhile
                loop.call_soon_threadsafe(lambda: None if outcome.done() else outcome.set_result(value))

        # A thread cannot be killed; as a daemon it at least cannot keep the process alive.
        thread = threading.Thread(target=work, daemon=True, name="meritnet-model")
        thread.start()
        try:
            value = await outcome
        except asyncio.CancelledError:
            self._hung.append(thread)
            if frame := sys._current_frames().get(thread.ident or 0):
                stack = [item for item in traceback.extract_stack(frame) if item.filename not in _OWN_FILES]
                self._report_stuck(label, traceback.format_list(stack))
            raise
        if isinstance(value, _CallFailed):
            raise value
        return value

    def _report_stuck(self, label: str, stack: list[str]) -> None:
        place = "".join(stack).rstrip()
        self._log.error("%s: the model did not finish in time; it was here:\n%s", label, place)


_OWN_FILES = (__file__, threading.__file__)


class _CallFailed(Exception):
    def __init__(self, error: BaseException) -> None:
        self.error = error

    def may_be_a_row(self, is_whole: bool) -> bool:
        if isinstance(self.error, ServerError) or not isinstance(self.error, Exception):
            return False
        is_about_all = isinstance(self.error, UsageError | InvalidPredictions) and is_whole
        return isinstance(self.error, RowsFailed) or not is_about_all


def _own_frames(error: BaseException) -> Any:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename in _OWN_FILES:
        frames = frames.tb_next
    return frames
