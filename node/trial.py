"""`try_model`: a model on local rows, by the same steps as in a round."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from meritnet.node.batch import ClassOrder, decode_batch
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.wire.messages import Failure

log = logging.getLogger("meritnet.node")


async def try_model(
    model: object,
    data: Any,
    *,
    label: str | Sequence[str] | None = None,
    class_order: ClassOrder = None,
    **keys: Any,
) -> dict[str, Any]:
    """Run `model` on a table as a round would, with no broker. `data` is a path, a data frame or a dict of columns.

    `model` and `class_order` are as for `Node`.
    `keys` are those of a task that bear on what a model gets or on its round score,
    such as `id`, `kind` or `drop`; any other is refused. The result has `rows`, `seconds`, `predictions`,
    `confidence` (or None) and `answered` (a share of the rows). With `label`, it also has `metrics`,
    `round_score` and `void`, as in a round's result.
    Raises `MeritnetError` if a round would not score the answer.
    """
    from meritnet.coordinator.offline.trial import Trial

    runner = ModelRunner(model, log, class_order)
    trial = Trial(data, keys | {"label": label if label is None or isinstance(label, str) else list(label)})
    task, kind, rows = trial.task, trial.dataset.kind, len(trial.rows)
    content = trial.dataset.pack(trial.rows, trial.shares_ids)
    batch = decode_batch(content, rows=rows, task=task.name, kind=kind.name, id_prefix="row")

    started = time.perf_counter()
    answer = await runner.run(batch, str(task.data), kind.form.shape)
    seconds = time.perf_counter() - started
    if isinstance(answer, Failure):
        raise MeritnetError(f"a round would mark this {answer.status}: {answer.reason}")
    predictions = answer.values
    report = {"rows": rows, "seconds": seconds, "predictions": predictions.copy()}
    report |= {"answered": 1 - answer.gaps / rows, "confidence": answer.confidence}
    if not task.label:
        if answer.gaps == rows:
            raise MeritnetError("a round would mark this invalid: every prediction is missing")
        return report
    result = trial.score(predictions)
    if (line := result.nodes[0]).status != "scored":
        raise MeritnetError(f"a round would mark this {line.status}: {line.reason}")
    return report | {"metrics": line.metrics, "round_score": line.round_score, "void": result.void}
