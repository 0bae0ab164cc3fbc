"""An MLflow model server: `POST /invocations`."""

from functools import partial
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text
from meritnet.node.models.adapters.http import ModelServer, as_array, as_json
from meritnet.node.models.adapters.scores import as_answer
from meritnet.protocol.wire.answer_form import AnswerForm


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
            answers = await calls.in_parts(
                lambda rows: calls.request("", body(rows), partial(_read_predictions, batch._form))
            )
        return as_answer(as_array(answers), batch)


def _read_predictions(form: AnswerForm, reply: Any) -> list[Any]:
    """Before version 2, MLflow sent the bare list. A model that returns a frame gives an object for each row."""
    predictions = reply if isinstance(reply, list) else reply["predictions"]
    if isinstance(predictions, dict):  # named tensors
        predictions = _main_value(predictions)
    return [_main_value(entry) if _wraps_a_value(entry, form) else entry for entry in predictions]


def _wraps_a_value(entry: object, form: AnswerForm) -> bool:
    return isinstance(entry, dict) and all(place is None for place in form.find_columns(entry))


def _main_value(entry: dict[str, Any]) -> Any:
    return next(
        (entry[key] for key in ("prediction", "label") if key in entry), next(iter(entry.values()), None)
    )
