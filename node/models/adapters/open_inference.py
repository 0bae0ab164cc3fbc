"""A server that speaks the Open Inference Protocol, such as KServe, Triton or MLServer."""

import re
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.in_job import IN_JOB
from meritnet.node.models.adapters.columns import as_text
from meritnet.node.models.adapters.http import ROWS_A_CALL, ModelServer, Refused, as_json
from meritnet.node.models.adapters.outputs import answer_from_rows, rows_of
from meritnet.node.models.adapters.tensors import TensorInput, feeds_for
from meritnet.protocol.wire.answer_form import TAGS
from meritnet.protocol.wire.columns import NUMBER_TYPES, Array, type_of

_DTYPES = {"BOOL": "bool", "BYTES": "object"} | {
    name.upper().replace("FLOAT", "FP"): name for name in sorted(NUMBER_TYPES)
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()}
# MLServer's estimators declare no outputs, and have these. KServe's declare none either, and refuse them.
_SCORES = {"outputs": [{"name": "predict"}, {"name": "predict_proba"}]}


class OpenInferenceModel:
    def __init__(self, url: str) -> None:
        self._server = ModelServer(re.sub(r"/infer/?(?=\?|$)", "", url), fails_with_500=True)
        self._has_scores: dict[bool, bool] = {}  # as calls have shown it in rounds, and in jobs

    async def predict(self, batch: Batch) -> Any:
        async with self._server.connect(batch) as calls:
            inputs, outputs = await calls.request("", None, _read_metadata)
            feeds = (
                feeds_for(batch, inputs)
                if inputs
                else {name: _plain(as_text(batch, name)) for name in batch.columns}
            )
            # MLServer and KServe make a data frame of the inputs if they are asked to.
            is_frame = all(values.size == len(batch) for values in feeds.values()) and (
                len(feeds) > 1 or not inputs
            )
            hint: dict[str, object] = {"parameters": {"content_type": "pd"}} if is_frame else {}
            wants_scores = bool(batch.classes) and batch._form.type != TAGS and not outputs
            in_job = IN_JOB.get()

            async def call(rows: slice) -> list[Any]:
                body = {"inputs": [_tensor(name, values[rows]) for name, values in feeds.items()], **hint}
                if wants_scores and self._has_scores.get(in_job, True):
                    try:
                        answers = await calls.request("/infer", body | _SCORES, _read_outputs)
                    except Refused:
                        if self._has_scores.get(in_job):
                            raise
                    else:
                        self._has_scores[in_job] = bool(answers)
                        if answers:
                            return answers
                answers = await calls.request("/infer", body, _read_outputs)
                if wants_scores:
                    self._has_scores.setdefault(in_job, False)
                return answers

            fixed = [entry.shape[0] for entry in inputs if entry.shape and entry.shape[0]]
            answers = await calls.in_parts(call, min([ROWS_A_CALL, *fixed]))
        return answer_from_rows(answers, batch)


def _read_metadata(metadata: Any) -> tuple[list[TensorInput], list[str]]:
    """The inputs, and the names of the outputs."""
    inputs = [
        TensorInput(
            entry["name"],
            _DTYPES[entry["datatype"]],
            [size if size >= 0 else None for size in entry["shape"]],
        )
        for entry in metadata.get("inputs") or ()
    ]
    return inputs, [str(entry["name"]) for entry in metadata.get("outputs") or ()]


def _plain(values: Array) -> Array:
    """Booleans with missing values have no datatype of their own."""
    return values.astype(float) if values.dtype == object and type_of(values) == "boolean" else values


def _tensor(name: str, values: Array) -> dict[str, Any]:
    datatype = _DATATYPES[values.dtype.name]
    tensor = {
        "name": name,
        "shape": list(values.shape),
        "datatype": datatype,
        "data": as_json(values.ravel()),
    }
    content_type = "base64" if type_of(values.ravel()) == "file" else "str"
    return tensor | {"parameters": {"content_type": content_type}} if datatype == "BYTES" else tensor


def _read_outputs(reply: Any) -> list[Any]:
    """For each row, its value in each output. Both servers send a data frame as one output for each column."""
    outputs = {}
    for output in reply["outputs"]:
        dtype = float if output["datatype"].startswith("FP") else object
        outputs[str(output.get("name"))] = np.array(output["data"], dtype).reshape(output["shape"]).tolist()
    return rows_of(outputs) if outputs else []
