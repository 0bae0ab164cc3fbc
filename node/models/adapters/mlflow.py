"""An MLflow model server: `POST /invocations`."""

from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text
from meritnet.node.models.adapters.http import ModelServer, as_json
from meritnet.node.models.adapters.tensors import as_answer
from meritnet.protocol.wire.columns import Array


class MlflowModel:
    def __init__(self, url: str) -> None:
        self._server = ModelServer(url)

    async def predict(self, batch: Batch) -> Array:
        columns = {name: as_text(batch, name) for name in batch.columns}

        def body(rows: slice) -> object:
            parts = {name: as_json(values[rows]) for name, values in columns.items()}
            if any(values.ndim > 1 for values in columns.values()):
                return {"inputs": parts if len(parts) > 1 else parts[batch.columns[0]]}
            return {
                "dataframe_split": {"columns": batch.columns, "data": list(zip(*parts.values(), strict=True))}
            }

        async with self._server.connect(batch) as calls:
            answers = await calls.in_parts(lambda rows: calls.request("", body(rows), _read_predictions))
        return as_answer(np.array(answers, dtype=object if None in answers else None), batch)


def _read_predictions(reply: Any) -> list[Any]:
    """Before version 2, MLflow sent the bare list. A model that returns a frame gives an object for each row."""
    predictions = reply if isinstance(reply, list) else reply["predictions"]
    if isinstance(predictions, dict):  # named tensors
        predictions = _main_value(predictions)
    return [_main_value(entry) if isinstance(entry, dict) else entry for entry in predictions]


def _main_value(entry: dict[str, Any]) -> Any:
    return next(
        (entry[key] for key in ("prediction", "label") if key in entry), next(iter(entry.values()), None)
    )
