"""Finding the answer among a model's outputs: the tensors of an ONNX file or a server, or the columns of a frame."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.class_order import (
    classes_by_labels,
    column_classes,
    named,
    numbered_classes,
    stated_order,
)
from meritnet.node.models.adapters.scores import as_probabilities, from_scores, in_task_order
from meritnet.node.models.confidence import CONFIDENCE, PREDICTION
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS, VALUE, AnswerForm
from meritnet.protocol.wire.classes import ClassIndex, sorted_classes
from meritnet.protocol.wire.columns import Array

Outputs = Mapping[str, Array]  # each has an entry for each row

# What libraries call their answer, the surest first.
_ANSWER_NAMES = (
    *(PREDICTION, "predictions", "predict", "prediction_label", "predicted_label", "predicted_class"),
    *("predicted", "pred", "y_pred", "yhat", "label", "output_label", "class", "forecast", "answer"),
)
_SCORE_NAMES = ("score", "prediction_score", "probability")  # of the class beside it


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A dict for each row. An output that is not about rows, such as a version, is left out."""
    lists = {name: values for name, values in columns.items() if isinstance(values, list)}
    rows = max(map(len, lists.values()))
    lists = {name: values for name, values in lists.items() if len(values) == rows}
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def answer_from_rows(rows: Sequence[Any], batch: Batch) -> Any:
    """From what a server has said of each row: a value, a dict of outputs, or None."""
    given = [row for row in rows if row is not None]
    if not given:
        return list(rows)
    if all(isinstance(row, dict) for row in given):
        names = list(dict.fromkeys(name for row in given for name in row))
        places = _class_form(batch._form).find_columns(names) if batch.classes else []
        absent = {
            names[place]: 0 for place in places if place is not None
        }  # a class that a row does not name
        outputs = {name: _as_array([row.get(name, absent.get(name)) for row in given]) for name in names}
    else:
        outputs = {"": _as_array(given)}
    answer = answer_from_outputs(outputs, batch)
    if len(given) == len(rows):
        return answer
    columns = {name: iter(values) for name, values in answer.items() if values is not None}
    return {name: [None if row is None else next(values) for row in rows] for name, values in columns.items()}


def answer_from_outputs(outputs: Outputs, batch: Batch, default: str | None = None) -> dict[str, Any]:
    """The `prediction` and the `confidence`. `default` is the output to take if the names do not decide."""
    form = batch._form
    outputs = {name: values if form.type == LIST else _squeezed(values) for name, values in outputs.items()}
    is_own = CONFIDENCE in form.column_names or len(outputs) == 1
    stated = None if is_own else outputs.pop(CONFIDENCE, None)
    outputs = _joined_if_numbered(outputs, _class_form(form))
    if form.classes and form.type != LIST:
        prediction, confidence = _classes_from(outputs, batch, default)
    else:
        prediction, confidence = _values_from(outputs, form, default), None
    return {PREDICTION: prediction, CONFIDENCE: confidence if stated is None else stated}


def _joined_if_numbered(outputs: dict[str, Array], form: AnswerForm) -> dict[str, Array]:
    """Columns such as 0 and 1, or `prob_0` and `prob_1`, have no names unless the task's are those numbers."""
    places = AnswerForm.model_construct(outputs=list(map(str, range(form.width)))).find_columns(outputs)
    if form.width < 2 or None in places or None not in form.find_columns(outputs):
        return outputs
    names = list(outputs)
    table = np.column_stack([outputs.pop(names[place or 0]) for place in places])
    return outputs | {"": table}


def _values_from(outputs: Outputs, form: AnswerForm, default: str | None) -> Any:
    if any(place is not None for place in form.find_columns(outputs)):
        return [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    fitting = {name: values for name, values in outputs.items() if values.size == len(values) * form.width}
    if form.type == VALUE and not _by_name(fitting):
        fitting = {name: values for name, values in fitting.items() if values.dtype.kind != "U"}
    values = outputs[_choose(fitting or outputs, default)]
    fits = form.type == VALUE and values.size == len(values) * form.width
    return values.reshape(len(values), *form.shape) if fits else values


def _classes_from(outputs: Outputs, batch: Batch, default: str | None) -> tuple[Any, Array | None]:
    form = batch._form
    tables = {name: values for name, values in outputs.items() if _is_table(values, batch)}
    columns = _class_columns(outputs, form)
    others = {name: values for name, values in outputs.items() if name not in {*tables, *columns.values()}}
    label = _by_name(others) or (default if default in others else None)
    labels = None if label is None else others[label]
    if labels is not None and labels.dtype.kind == "f" and not _with_probabilities(tables):
        tables = {}  # the answer is a lone score, and these are something else, such as embeddings
    if not (tables or columns):
        if (
            form.type == PROBABILITIES
            and labels is not None
            and labels.dtype.kind != "f"
            and len(outputs) > 1
        ):
            raise _unclear(
                outputs
            )  # a lone score beside a class may be about that class, or about the positive one
        chosen = _choose(outputs, default, form.type == PROBABILITIES)
        score = next((outputs[name] for name in _SCORE_NAMES if name in outputs and name != chosen), None)
        return _lone(outputs[chosen], batch), score if form.type == VALUE else None

    own: list[Any] | None = None
    if columns:
        own, scores = list(columns), np.column_stack([outputs[name] for name in columns.values()])
    elif labels is not None and form.type == VALUE and len(tables) > 1 and not _with_probabilities(tables):
        return labels, None
    else:
        table = _choose(tables, default, form.type != TAGS)
        scores = tables[table]
        if isinstance(scores[0], Mapping):
            own = list(dict.fromkeys(name for row in scores for name in row))
            scores = _as_array([[row.get(name, 0) for name in own] for row in scores])
            own = named(own, batch)
        elif table == "predict_proba" and labels is None and batch._class_order is None:  # scikit-learn's own
            own = sorted_classes(form.classes or ()) if scores.shape[1] == form.width else None
    if labels is not None and form.type == VALUE:
        names = named(range(scores.shape[1]), batch)
        if labels.dtype.kind in "iu" and np.array_equal(labels, scores.argmax(axis=1)):
            labels = np.array(names, object)[labels]
        return labels, as_probabilities(scores).max(axis=1) if scores.dtype != object else None
    if labels is not None and form.type == TAGS and labels.dtype.kind in "OU":
        return labels, None
    if own is None and labels is not None and form.type == PROBABILITIES and labels.ndim == 1:
        own = classes_by_labels(batch, scores, labels)
    return from_scores(scores, own or column_classes(batch, scores.shape[1]), batch)


def _class_form(form: AnswerForm) -> AnswerForm:
    """The form whose columns are the classes, also where the task wants only one of them."""
    return form.model_copy(update={"type": PROBABILITIES}) if form.classes else form


def _class_columns(outputs: Outputs, form: AnswerForm) -> dict[Any, str]:
    """The output for each class that has one, such as `prob_no` for `no`."""
    names = [name for name, values in outputs.items() if values.ndim == 1 and values.dtype.kind in "fiub"]
    places = _class_form(form).find_columns(names)
    found = {
        one: names[place] for one, place in zip(form.classes or (), places, strict=True) if place is not None
    }
    strays = [name for name in names if name not in found.values() and name.casefold() not in _ANSWER_NAMES]
    if found and strays and None in places and not (form.type == VALUE and _by_name(outputs)):
        raise UsageError(  # beside a lacking class, a stray name is likely misspelt
            f"the model's outputs are {listed(names)}, and the task's classes are {listed(form.classes or ())}"
        )
    return found


def _is_table(values: Array, batch: Batch) -> bool:
    """Whether it has a score for each class."""
    if values.dtype == object:
        return isinstance(values[0], Mapping)
    is_flags = batch._form.type != VALUE and values.dtype.kind in "iub" and np.isin(values, (0, 1)).all()
    is_wide = values.shape[1:] == (len(stated_order(batch) or batch.classes or ()),)  # or else they list tags
    return values.ndim == 2 and (values.dtype.kind == "f" or bool(is_flags and is_wide))


def _lone(values: Array, batch: Batch) -> Any:
    if batch._form.type == PROBABILITIES and values.dtype.kind == "U":
        raise UsageError(
            f"task {batch.task} wants probabilities, and the model gives classes. Save it for MLflow with "
            'pyfunc_predict_fn="predict_proba", or start KServe with PREDICT_PROBA=true'
        )
    if batch._form.type == TAGS and values.dtype.kind == "i" and batch._form.width > 1:
        return values.astype(str)  # lists of tags that are numbers, which happen to have one length
    is_score = batch._form.shape and values.ndim == 1 and values.dtype.kind == "f"
    if is_score and batch._form.type == TAGS:
        return from_scores(values[:, None], column_classes(batch, 1), batch)[0]
    is_number = values.ndim == 1 and values.dtype.kind in "fiu"  # JSON may write a probability of 1.0 as 1
    if is_number and batch._form.type == PROBABILITIES and batch._form.positive is not None:
        own = numbered_classes(batch)
        if ClassIndex(batch.classes or []).code(own[1]) != batch._form.positive:
            chance = as_probabilities(values)
            return in_task_order(np.column_stack([1 - chance, chance]), own, batch)
    return as_probabilities(values) if is_score else values


def _choose(outputs: Outputs, default: str | None, wants_probabilities: bool = False) -> str:
    likely = _with_probabilities(outputs) if wants_probabilities else []
    if len(outputs) == 1 or len(likely) == 1:
        return likely[0] if likely else next(iter(outputs))
    name = _by_name(outputs) or (default if default in outputs else None)
    if name is None:
        raise _unclear(outputs)
    return name


def _unclear(outputs: Outputs) -> UsageError:
    return UsageError(
        f"the model's outputs are {listed(outputs)}, and it is not clear which is the answer; "
        "name it `prediction`, or name each for its class, quantile or output"
    )


def _with_probabilities(outputs: Outputs) -> list[str]:
    return [name for name in outputs if "prob" in name.casefold()]


def _by_name(outputs: Outputs) -> str | None:
    names = {name.casefold(): name for name in outputs}
    return next((names[usual] for usual in _ANSWER_NAMES if usual in names), None)


def _squeezed(values: Array) -> Array:
    return values.reshape(len(values)) if values.size == len(values) else values


def _as_array(values: list[Any]) -> Array:
    """JSON has null for NaN. Anything else that is no regular block of numbers or of text stays as objects."""
    with suppress(ValueError):
        objects = np.array(values, object)
        types = set(map(type, objects.ravel()))
        if types <= {int, float, type(None)} and type(None) in types:
            return objects.astype(float)
        if (types and types <= {int, float}) or types in ({str}, {bool}):
            return np.array(values)
    return np.fromiter(values, object, len(values))
