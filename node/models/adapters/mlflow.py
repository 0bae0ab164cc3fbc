"""An MLflow model server: `POST /invocations`."""

from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text
from meritnet.node.models.adapters.http import ModelServer, as_json
from meritnet.node.models.adapters.outputs import answer_from_rows, rows_of


class MlflowModel:
    def __init__(self, url: str) -> None:
        self._server = ModelServer(url)

    async def predict(self, batch: Batch) -> Any:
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
        return answer_from_rows(answers, batch)


def _read_predictions(reply: Any) -> list[Any]:
    """Before version 2, MLflow sent the bare list. A model that returns a frame gives an object for each row."""
    predictions = reply if isinstance(reply, list) else reply["predictions"]
    if isinstance(predictions, dict):  # named tensors
        return rows_of(predictions)
    if not isinstance(predictions, list):
        raise TypeError
    return predictions
