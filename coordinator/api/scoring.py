"""`score`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from meritnet.coordinator.offline.options import task_from_options
from meritnet.coordinator.offline.scoring import name_files, score_predictions
from meritnet.protocol.errors import BadOption, UsageError, file_errors
from meritnet.protocol.transport.broker import PathLike
from meritnet.tables.source import as_source
from meritnet.tables.suffixes import is_other_than_csv

log = logging.getLogger("meritnet.score")


def score(
    truth: Any,
    predictions: Mapping[str, Any] | Sequence[PathLike],
    *,
    label: str | Sequence[str],
    consensus: PathLike | None = None,
    **keys: Any,
) -> dict[str, Any]:
    """Rank predictions as one round would, with no broker. Returns what `meritnet score --json` prints.

    `truth` is a table: a path, a data frame or a dict of columns. `predictions` has a table or an array for each
    model's name, or is a list of paths. Tables are joined by their `id` column if both have one, and otherwise by
    position. `keys` are those of a task, such as `kind`, `id`, `pay_by` or `pay_for`. With `consensus`, the joint
    answer to the rows without a label is written to that CSV file. Predictions that cannot be scored get the
    status `invalid`.
    """
    source = as_source(truth, "truth")
    if not isinstance(predictions, Mapping):
        if not isinstance(predictions, list | tuple) or not all(
            isinstance(one, str | os.PathLike) for one in predictions
        ):
            raise UsageError('name each model\'s predictions, as in {"forest": predictions}')
        predictions = name_files(map(Path, predictions))
    if not predictions:
        raise UsageError("there are no predictions to score")
    out = None if consensus is None else Path(consensus)
    inputs = (
        Path(one).resolve() for one in (source, *predictions.values()) if isinstance(one, str | os.PathLike)
    )
    if out and out.resolve() in inputs:
        raise BadOption("consensus", f"would overwrite {out}, which is one of the inputs")
    if out and is_other_than_csv(out):
        raise BadOption("consensus", f"writes CSV, so name it {out.with_suffix('.csv')}")
    task = task_from_options(
        source, **{"smoothing": 1, "label": list(label) if isinstance(label, tuple) else label} | keys
    )
    result, answers = score_predictions(
        task, {str(name): one for name, one in predictions.items()}, out is not None
    )
    if out and not (result.consensus and result.consensus.voters):
        log.warning("%s is not written, since no model has a valid answer", out)
    elif out:
        with file_errors(f"cannot write {out}"):
            out.write_bytes(answers.encode())
    return result.to_record()
