"""The rows of one round or job, as a model sees them."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from meritnet.node.salvage import Salvage
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array, ClassName, decode_column, type_of, unpack_rows

ClassOrder = str | Sequence[ClassName] | None  # "task", "sorted", or the classes, as a list or with commas


class Batch:
    """`batch["column"]` is a numpy array with one entry a row.

    A missing number is NaN, a missing date NaT, and any other missing value None.
    """

    def __init__(
        self,
        columns: dict[str, Array],
        *,
        ids: Sequence[str] | Callable[[], list[str]],
        task: str,
        kind: str,
        classes: Sequence[ClassName] | None = None,
        quantiles: Sequence[float] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        self._columns = columns
        self.columns = list(columns)
        self._ids = ids
        self._date_texts: dict[str, Array] = {}  # columns of dates, as text
        self._expires_at: float | None = None  # the round's deadline, on the monotonic clock
        self._salvage: Salvage | None = None  # the runner's allowance for extra calls
        self._class_order: ClassOrder = None  # of the model's unnamed columns
        self.task = task
        self.kind = kind
        self.classes = None if classes is None else list(classes)
        self.quantiles = None if quantiles is None else list(quantiles)
        self.outputs = None if outputs is None else list(outputs)
        # Not validated, since a user's own batch may have classes of any type.
        self._form = AnswerForm.model_construct(
            classes=self.classes, quantiles=self.quantiles, outputs=self.outputs
        )

    @cached_property
    def ids(self) -> list[str]:
        # Made when asked for: spelling out opaque ids takes longer than decoding the rows.
        return self._ids() if callable(self._ids) else list(self._ids)

    def __len__(self) -> int:
        return len(self._columns[self.columns[0]] if self.columns else self.ids)

    def __contains__(self, column: object) -> bool:
        return column in self._columns

    def __getitem__(self, column: str) -> Array:
        if column not in self._columns:
            known = ", ".join(self.columns[:30])
            raise KeyError(f"task {self.task} has no column {column!r}; it has {known}")
        return self._columns[column]

    def __repr__(self) -> str:
        return f"<Batch of task {self.task}: {len(self)} rows, {len(self.columns)} columns>"

    def _part(self, rows: slice) -> "Batch":
        """A copy of these rows. What a model writes to it cannot reach a later call."""
        part = copy.copy(self)
        part._columns = {name: values[rows].copy() for name, values in self._columns.items()}
        part._date_texts = {name: texts[rows] for name, texts in self._date_texts.items()}
        part._ids, part.columns = lambda: self.ids[rows], list(self.columns)
        vars(part).pop("ids", None)
        return part

    def to_numpy(self) -> Array:
        """Rows by columns: floats if all are numbers or booleans, else objects. A lone tensor keeps its shape."""
        arrays = list(self._columns.values())
        if len(arrays) == 1 and arrays[0].ndim > 1:
            return arrays[0]
        numeric = all(type_of(array) not in ("text", "date", "file") for array in arrays)
        dtype = np.float64 if numeric else object
        flat = [array.reshape(len(self), math.prod(array.shape[1:])).astype(dtype) for array in arrays]
        return np.hstack(flat) if flat else np.empty((len(self), 0))

    def to_pandas(self) -> Any:
        """A pandas frame, with missing values as `pandas.read_csv` gives them."""
        return self._frame({name: self._for_pandas(name) for name in self._columns})

    def _frame(self, columns: dict[str, Any]) -> Any:
        return _pandas().DataFrame(columns, index=range(len(self)))

    def _for_pandas(self, column: str) -> Any:
        if (array := self[column]).ndim > 1:
            return list(array)
        return np.where(_pandas().isna(array), np.nan, array) if array.dtype.kind == "O" else array


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError("batch.to_pandas() needs pandas: pip install pandas") from None
    return pandas


def decode_batch(content: bytes, *, rows: int, task: str, kind: str, id_prefix: str) -> Batch:
    decoded = unpack_rows(content)
    form = decoded.form
    # Copies, because models may write to their input.
    columns = {column.name: decode_column(column).copy() for column in decoded.columns}
    ids = decoded.ids or (lambda: [f"{id_prefix}-{row}" for row in range(rows)])
    if len(decoded.ids or range(rows)) != rows or any(len(values) != rows for values in columns.values()):
        raise BadMessage("its columns do not have the announced number of rows")
    batch = Batch(
        columns,
        ids=ids,
        task=task,
        kind=kind,
        classes=form.classes,
        quantiles=form.quantiles,
        outputs=form.outputs,
    )
    batch._form = form
    for column in decoded.columns:
        if column.type == "date" and len(column.values or ()) == rows:
            batch._date_texts[column.name] = np.array(column.values, dtype=object)
    return batch
