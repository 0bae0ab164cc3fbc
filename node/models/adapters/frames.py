"""A batch as the pandas frame that an estimator was most likely trained on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import type_of

# The words that `pandas.read_csv` takes for a missing value.
_PANDAS_MISSING = {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"}


def frames_for(estimator: Any, batch: Batch, columns: dict[str, str]) -> Iterator[Any]:
    """The likeliest first. `columns` gives the batch's column for each of the estimator's names."""
    parts = list(_parts_of(estimator, set()))
    known = {value for part in parts for values in _categories_of(part) for value in values}
    typed = {name: batch._for_pandas(column) for name, column in columns.items()}
    dates = {
        name: [np.nan if text is None else text for text in as_text(batch, column)]
        for name, column in columns.items()
        if batch[column].dtype.kind == "M"
    }
    texts = [name for name, column in columns.items() if type_of(batch[column]) == "text"]

    def series(values: Any) -> Any:
        return batch._frame({"": values})[""]

    # A frame takes longer to make than many a prediction, so none is made before it is needed.
    likeliest = typed | dates
    for name in [*dates, *texts] if known else ():
        if not all(isinstance(value, str) and value in known for value in likeliest[name]):
            # An encoder that ignores unknown values raises no error, but its categories show the right form.
            first = series(likeliest[name])
            second = series(typed[name]) if name in dates else _as_from_csv(first)
            if name not in dates and not (_share_known(first, known) or _share_known(second, known)):
                # One customer's word must not keep the numbers in the other rows from being known.
                second = _as_numbers(first)
            likeliest[name] = max(first, second, key=lambda values: _share_known(values, known))
    yield _with_categories(batch._frame(likeliest), parts)
    tried = [batch._frame(likeliest)]
    as_from_csv = typed | dates | {name: _as_from_csv(series(typed[name])) for name in texts}
    for frame in map(batch._frame, (typed, as_from_csv)):
        if not any(frame.equals(other) for other in tried):
            tried.append(frame)
            yield _with_categories(frame.copy(), parts)


def _as_from_csv(texts: Any) -> Any:
    texts = texts.mask(texts.isin(_PANDAS_MISSING))
    numbers = _as_numbers(texts)
    return numbers if numbers.count() == texts.count() else texts


def _as_numbers(texts: Any) -> Any:
    import pandas

    return pandas.to_numeric(texts, errors="coerce")


def _share_known(values: Any, known: set[Any]) -> float:
    counts = values.value_counts()
    hits = sum(rows for value, rows in counts.items() if value in known)
    # A missing value is better than an unknown one, unless no value at all is known.
    return float(hits and hits + 0.5 * values.isna().sum())


def _parts_of(value: Any, seen: set[int]) -> Iterator[Any]:
    """An estimator, and all the fitted ones inside it."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts_of(item, seen)
    elif hasattr(value, "get_params") and not isinstance(value, type) and id(value) not in seen:
        seen.add(id(value))
        yield value
        yield from _parts_of([part for name, part in vars(value).items() if name != "estimators_"], seen)


def _categories_of(part: Any) -> list[Any]:
    encoded = getattr(part, "categories_", None) or ()
    return [*encoded, *(values for values in _category_columns(part).values() if values is not None)]


def _category_columns(part: Any) -> dict[str, list[Any] | None]:
    """The columns that LightGBM or XGBoost had as pandas categories, with those categories where they are kept."""
    if categories := getattr(vars(part).get("_Booster"), "pandas_categorical", None):
        booster = part.booster_
        places = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
        return {
            booster.feature_name()[place]: values
            for place, values in zip(sorted(places), categories, strict=False)
        }
    booster = vars(part).get("_Booster")
    if "c" not in (getattr(booster, "feature_types", None) or ()):
        return {}
    if not hasattr(booster, "get_categories") or part.get_booster().get_categories().empty():
        raise UsageError(
            "this XGBoost model does not keep its categories; train and save it with XGBoost 3.1 or later"
        )
    try:
        stored = part.get_booster().get_categories(export_to_arrow=True).to_arrow()
    except ImportError:  # without pyarrow, only XGBoost itself can read them
        kinds = zip(part.get_booster().feature_names, part.get_booster().feature_types, strict=True)
        return {name: None for name, kind in kinds if kind == "c"}
    return {name: values.to_pylist() for name, values in stored if values is not None}


def _with_categories(frame: Any, parts: list[Any]) -> Any:
    """Unless an encoder comes first, which would then have chosen the types."""
    for part in parts if not any(hasattr(part, "categories_") for part in parts) else ():
        for name, categories in _category_columns(part).items():
            for column in [column for column in frame if column.replace(" ", "_") == name.replace(" ", "_")]:
                frame[column] = frame[column].astype("category")
                if categories is not None:  # a value that training never had becomes missing
                    frame[column] = frame[column].cat.set_categories(categories)
    return frame
