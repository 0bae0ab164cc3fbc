"""One call of a model, so that whatever it does, the node carries on."""

import asyncio
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from meritnet.node.batch import Batch
from meritnet.node.models import threads
from meritnet.node.models.adapters.estimator import is_estimator, predict_with_estimator
from meritnet.node.models.arranging import InvalidPredictions
from meritnet.node.models.errors import ServerError
from meritnet.node.models.predictions import Predictions, read_predictions
from meritnet.node.salvage import RowsFailed
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.messages import Failure

Predict = Callable[[Batch], Any]

FEW_ROWS = 64  # are copied and read sooner than a thread wakes up
_OWN_FILES = (__file__, threads.__file__, threading.__file__)

# Is told of a call that was cancelled: where it was, and the call itself if it goes on in a thread.
OnStuck = Callable[[traceback.StackSummary, threads.ThreadCall | None], None]


class CallFailed(Exception):
    def __init__(self, error: BaseException) -> None:
        self.error = error

    def may_be_a_row(self, is_whole: bool) -> bool:
        if isinstance(self.error, ServerError) or not isinstance(self.error, Exception):
            return False
        is_about_all = isinstance(self.error, UsageError | InvalidPredictions) and is_whole
        return isinstance(self.error, RowsFailed) or not is_about_all


class Caller:
    def __init__(self, model: object) -> None:
        own = getattr(model, "predict", model)
        predict = partial(predict_with_estimator, model) if is_estimator(model) else own
        if not callable(predict):
            kind = type(model).__name__
            raise UsageError(f"a model is a function or an object with a predict method, not a {kind}")
        self._predict: Predict = predict
        self._is_async = inspect.iscoroutinefunction(predict)
        self._threads = threads.Threads()

    async def call(self, batch: Batch, rows: slice, shape: Sequence[int], on_stuck: OnStuck) -> Predictions:
        """Raises CallFailed."""
        count = rows.stop - rows.start

        def read(returned: object) -> Predictions:
            answer = read_predictions(returned, count, batch._form, shape)
            if isinstance(answer, Failure):
                raise InvalidPredictions(answer.reason)
            return answer

        def predict() -> Any:
            returned = self._predict(batch._part(rows))
            return returned if inspect.isawaitable(returned) else read(returned)

        is_quick = self._is_async and count <= FEW_ROWS
        answer = _checked(_attempt(predict)) if is_quick else await self._in_thread(predict, on_stuck)
        if isinstance(answer, Predictions):
            return answer
        returned = await _in_loop(answer, on_stuck)
        if is_quick and not isinstance(returned, Iterator):
            answer = _checked(_attempt(lambda: read(returned)))
        else:
            answer = await self._in_thread(lambda: read(returned), on_stuck)
        return cast(Predictions, answer)

    async def _in_thread(self, function: Callable[[], Any], on_stuck: OnStuck) -> Any:
        call = self._threads.start(partial(_attempt, function))
        try:
            return _checked(await asyncio.shield(call.outcome))
        except asyncio.CancelledError:
            frame = sys._current_frames().get(call.thread or 0)
            stack = traceback.extract_stack(frame) if frame else []
            on_stuck(traceback.StackSummary(one for one in stack if one.filename not in _OWN_FILES), call)
            raise


async def _in_loop(awaitable: Any, on_stuck: OnStuck) -> Any:
    try:
        return await awaitable
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if not (task and task.cancelling()):
            raise CallFailed(error) from None
        on_stuck(traceback.extract_tb(own_frames(error)), None)
        raise asyncio.CancelledError from None


def _attempt(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except BaseException as error:
        return CallFailed(error)


def _checked(value: Any) -> Any:
    if isinstance(value, CallFailed):
        raise value
    return value


def as_failure(error: BaseException) -> Failure:
    """Only the type leaves the node: the message and the traceback may hold its owner's secrets."""
    if isinstance(error, InvalidPredictions):
        return Failure(status="invalid", reason=str(error))
    if isinstance(error, ServerError):
        return Failure(status="error", reason="the model's server failed")
    if isinstance(error, UsageError):
        return Failure(status="error", reason="the model does not fit the task's rows")
    return Failure(status="error", reason=f"the model raised {type(error).__name__}")


def own_frames(error: BaseException) -> Any:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename in _OWN_FILES:
        frames = frames.tb_next
    return frames
