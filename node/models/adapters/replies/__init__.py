"""Finding a task's answers in the replies of a language model. A reply that is not clear is a gap."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.replies.reader import Answer, Gap, Reply, ReplyReader
from meritnet.node.models.adapters.replies.tokens import Token
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable

__all__ = ["OUT_OF_TIME", "Answer", "Gap", "Reply", "ReplyReader", "Token", "as_predictions", "stop_time"]

log = logging.getLogger("meritnet.node")

OUT_OF_TIME = Gap("not finished before the deadline")
SECONDS_TO_SEND = 3.0


def stop_time(batch: Batch, now: float) -> float | None:
    """When to give up on the remaining rows, so that the answers so far still arrive."""
    end = batch._expires_at
    return None if end is None else end - min(SECONDS_TO_SEND, (end - now) / 10)


def as_predictions(outcomes: Sequence[Answer | Gap], batch: Batch) -> Any:
    """The log gets one line for all the gaps."""
    answers = [one if isinstance(one, Answer) else Answer(None) for one in outcomes]
    if gaps := [one for one in outcomes if isinstance(one, Gap)]:
        problem = (
            f"{len(gaps):,} of {len(outcomes):,} rows have no answer, and are gaps. Replies: {_reasons(gaps)}"
        )
        if len(gaps) == len(outcomes):
            raise UsageError(problem)
        log.warning("%s: %s", batch.task, problem)
    values, form = [one.value for one in answers], batch._form
    if form.shape:
        rows = [np.full(form.width, np.nan) if row is None else row for row in values]
        return np.array(rows, float).reshape(len(rows), *form.shape)
    confidence = np.array([one.confidence for one in answers])
    return values if np.isnan(confidence).all() else {"prediction": values, "confidence": confidence}


def _reasons(gaps: list[Gap]) -> str:
    examples = defaultdict(list)
    for gap in gaps:
        examples[gap.reason].append(gap.example)
    return "; ".join(
        f"{len(texts):,} {reason}" + (f", such as '{printable(texts[0], 300)}'" if texts[0] else "")
        for reason, texts in sorted(examples.items(), key=lambda entry: -len(entry[1]))
    )
