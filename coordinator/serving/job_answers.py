"""Reading a node's reply to a job. In a round one bad value makes a whole answer invalid. Here it costs only its
row, since the other rows may be another customer's.
"""

from collections.abc import Iterator

import numpy as np

from meritnet.coordinator.scoring.evaluation import read_confidence
from meritnet.coordinator.scoring.joint.labelled import unknown_as_gaps
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.answers import InvalidAnswer, OnlyGaps
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.columns import Array, decode_column
from meritnet.protocol.wire.serving import JobAnswer


def only_gaps(kind: Kind, nodes: int, rows: int, valid: object) -> NodeAnswers:
    """`valid` is any valid answer to a row."""
    values = np.empty((nodes, rows, *kind.answers.shape), kind.answers.dtype)
    values[:] = valid if kind.answers.gap is None else kind.answers.gap
    return NodeAnswers(values, np.zeros((nodes, rows), bool), np.full((nodes, rows), np.nan))


def read_job_answer(kind: Kind, reply: JobAnswer, rows: int) -> tuple[NodeAnswers | None, str | None]:
    """The one node's answers, if any is valid, and why some are not."""
    try:
        if reply.failure or reply.predictions is None or reply.predictions.type == "file":
            raise BadMessage(reply.failure.reason if reply.failure else "its answer holds no predictions")
        if len(predictions := decode_column(reply.predictions)) != rows:
            raise BadMessage(f"{len(predictions):,} predictions for {rows:,} rows")
    except BadMessage as error:
        return None, str(error)
    own, problems = None, list[str]()
    for part, answer, answered in _valid_parts(kind, predictions, slice(0, rows), problems):
        own = own or only_gaps(kind, 1, rows, answer[0])
        own.values[0, part], own.answered[0, part] = answer, True if answered is None else answered
    if own and (confidence := read_confidence(reply.confidence, rows)) is not None:
        own.confidence[0] = confidence
    return own and unknown_as_gaps(kind, own), problems[-1] if problems else None


def _valid_parts(
    kind: Kind, predictions: Array, part: slice, problems: list[str]
) -> Iterator[tuple[slice, Array, Array | None]]:
    try:
        yield part, *kind.answers.read_with_gaps(predictions[part], part.stop - part.start)
    except OnlyGaps:
        problems.append("the model failed on them, or left them out; look for unusual values")
    except InvalidAnswer as error:
        problems.append(str(error))
        if (middle := (part.start + part.stop) // 2) > part.start:
            yield from _valid_parts(kind, predictions, slice(part.start, middle), problems)
            yield from _valid_parts(kind, predictions, slice(middle, part.stop), problems)
