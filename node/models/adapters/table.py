"""A file of ready predictions, in place of a model."""

from dataclasses import replace
from pathlib import Path

from meritnet.node.batch import Batch
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.columns import Array


class PredictionTable:
    """A table of predictions by id. It is read anew for every round, so that it can be added to."""

    def __init__(
        self,
        path: Path,
        label: str | None,
        id_column: str | None,
        missing: list[str] | None,
        decimal: str | None,
    ) -> None:
        # Imported here, since a node that runs a model has no use for Polars.
        from meritnet.tables.reader import read_table
        from meritnet.tables.table import ReadOptions

        if decimal not in (None, ".", ","):
            raise UsageError("--decimal must be '.' or ','")
        options = ReadOptions(missing=missing, decimal="," if decimal == "," else "." if decimal else None)
        self._path, self._options = path, options
        self._ids, self._labels = [id_column or "id"], list(filter(None, [label]))
        # Which columns it needs depends on the task.
        if len(names := read_table(path, replace(options, labels_only=True)).columns) < 2:
            raise UsageError(
                f"{path} needs a column 'prediction' and a column of ids; it has {listed(names)}"
            )

    def predict(self, batch: Batch) -> Array | dict[str, Array]:
        import polars as pl

        from meritnet.tables.ids import match_keys
        from meritnet.tables.prediction_columns import CONFIDENCE, PREDICTION, Wanted
        from meritnet.tables.predictions import read_predictions

        wanted = Wanted(batch._form, self._ids, labels=self._labels, inputs=batch.columns, needs_ids=True)
        file = read_predictions(self._path, self._options, wanted)
        try:
            rows = match_keys([pl.Series(batch.ids, dtype=pl.String)], file.key, file.table)
        except UsageError as error:
            raise UsageError(
                f"{error}. Rows have the data's own ids only with --id (in a trial) or "
                "`share_ids` (in a task); otherwise `meritnet tasks --save` gives each round's"
            ) from None
        values, confidence = file.at(rows)
        return values if confidence is None else {PREDICTION: values, CONFIDENCE: confidence}
