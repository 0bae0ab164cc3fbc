"""Finding the columns that a trained model asks for."""

from collections.abc import Iterable

import numpy as np

from meritnet.node.batch import Batch
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array


def _loosely(name: str) -> str:
    # ONNX converters turn whatever is not a letter or digit into an underscore, and put one before a digit.
    return "".join(c if c.isalnum() else "_" for c in name.strip().casefold()).lstrip("_")


def find_column(batch: Batch, name: str) -> str | None:
    if name in batch:
        return name
    matches = [column for column in batch.columns if _loosely(column) == _loosely(name)]
    return matches[0] if len(matches) == 1 else None


def match_columns(batch: Batch, names: Iterable[str]) -> dict[str, str]:
    """The batch's column for each of the model's names."""
    found = {name: find_column(batch, name) for name in names}
    if lacking := [name for name, column in found.items() if column is None]:
        needed, present = printable(", ".join(lacking)), printable(", ".join(batch.columns))
        raise UsageError(
            f"the model needs {needed}, and task {batch.task} has only {present}; train it on those"
        )
    return {name: column for name, column in found.items() if column is not None}


def wrong_width(batch: Batch, wanted: int, width: int) -> UsageError:
    return UsageError(
        f"the model takes {wanted} unnamed features, and task {batch.task} has {width}: "
        f"{printable(', '.join(batch.columns))}; train it on those, in that order"
    )


def as_text(batch: Batch, column: str) -> Array:
    """A column of dates as the task's file spells them, or else as in 2030-01-31. Any other column stays as it is."""
    values = batch[column]
    if values.dtype.kind != "M":
        return values
    if column in batch._date_texts:
        return batch._date_texts[column]
    # A typed file, such as Parquet, has dates without a spelling.
    whole_days = (np.isnat(values) | (values == values.astype("M8[D]"))).all()
    iso = np.datetime_as_string(values, "D" if whole_days else "s")
    texts = np.char.replace(iso, "T", " ").astype(object)
    texts[np.isnat(values)] = None
    return texts
