"""A customer's labels as messages, and what became of each."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed
from meritnet.protocol.transport.batching import batches
from meritnet.protocol.wire.column_types import is_missing
from meritnet.protocol.wire.messages import Parcel, TaskOffer
from meritnet.protocol.wire.serving import Feedback, FeedbackReply, Verdict

ANSWER_ID, LABEL = "answer_id", "label"
TOO_LONG = Verdict(outcome="bad_label", reason=f"the label is over {limits.MAX_LABEL_CHARS:,} characters")


class Labelled(NamedTuple):
    answer_id: str
    label: str | None  # as a table's cell would have it


@dataclass(eq=False, slots=True)
class PendingFeedback:
    message: Feedback
    on_done: Callable[[], None] = lambda: None
    pause: float = 0.0
    send_at: float = -math.inf
    parcels: list[Parcel] = field(default_factory=list)
    reply: FeedbackReply | None = None

    def fits(self, reply: FeedbackReply) -> bool:
        has_each_row = len(reply.rows) == len(self.message.labels) and max(reply.rows) < len(reply.verdicts)
        return has_each_row or reply.refusal is not None


def label_text(label: Any) -> str | None:
    """A list or a dict becomes JSON."""
    label = _plain(label) if hasattr(label, "tolist") or hasattr(label, "to_list") else label
    if isinstance(label, set | frozenset):
        label = sorted(label, key=str)
    if isinstance(label, list | tuple | dict):
        text = json.dumps(label, ensure_ascii=False, default=_plain)
    elif is_missing(label):
        return None
    else:
        # In a data frame, one missing value turns whole numbers into floats.
        text = str(label).removesuffix(".0") if isinstance(label, float) else str(label).strip()
    return text.encode(errors="replace").decode()


def label_columns(given: Sequence[Any], offer: TaskOffer) -> list[Any]:
    """Among a table's columns: that of the ids, and then `label`, or else one for each output or tag."""
    known = {fold(str(name)): name for name in given}
    if known.keys() >= {ANSWER_ID, LABEL}:
        return [known[ANSWER_ID], known[LABEL]]
    several = [fold(str(name)) for name in offer.outputs or offer.classes or ()]
    if len(several) > 1 and known.keys() >= {ANSWER_ID, *several}:
        if known.keys() >= {"answer", "agreement"}:
            problem = f"the columns {listed(several)} may hold the network's own answers"
            raise UsageError(f"{problem}; give a column `label`, or leave out `answer` and `agreement`")
        return [known[name] for name in (ANSWER_ID, *several)]
    others = f" (or one for each of {listed(offer.outputs)})" if offer.outputs else ""
    raise UsageError(
        f"feedback needs the columns answer_id and label{others}; it has {listed(given) or 'none'}"
    )


def labelled_rows(table: Any, offer: TaskOffer) -> list[Labelled]:
    """Of a data frame, a dict of columns or a list of dicts. Its other columns never leave this process."""
    if isinstance(table, list) and all(isinstance(row, dict) for row in table):
        if not table:
            return []
        names = label_columns(list(dict.fromkeys(chain.from_iterable(table))), offer)
        if len(table) * len(names) > max(limits.MAX_SPARSE_CELLS, 2 * sum(map(len, table))):
            raise UsageError(f"the rows leave out most values of their {len(names):,} columns")
        table = {name: [row.get(name) for row in table] for name in names}
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        raise UsageError(
            f"the labels must be a data frame, or a dict of columns, not a {type(table).__name__}"
        )
    _, *names = found = label_columns(list(table if isinstance(table, Mapping) else table.columns), offer)
    ids, *columns = (_cells(table[name], name) for name in found)
    if len(lengths := set(map(len, (ids, *columns)))) > 1:
        raise UsageError(f"the columns have different lengths: {listed(sorted(lengths))}")
    labels = columns[0]
    if len(names) > 1:
        rows = zip(*columns, strict=True)
        labels = [dict(zip(map(str, names), map(label_text, row), strict=True)) for row in rows]
    elif not (offer.outputs or offer.classes):  # SQuAD has its accepted answers under this key
        labels = [one.get("text", one) if isinstance(one, dict) else one for one in labels]
    return [
        Labelled((label_text(one) or "")[: limits.MAX_ANSWER_ID_CHARS], label_text(label))
        for one, label in zip(ids, labels, strict=True)
    ]


def in_parts(rows: Sequence[Labelled]) -> Iterator[list[int]]:
    """The places of each message's rows. A label that is `TOO_LONG` is in none."""
    sizes = enumerate(len(row.label or "") for row in rows)
    fitting = ((place, size) for place, size in sizes if size <= limits.MAX_LABEL_CHARS)
    return batches(fitting, limits.MAX_LABEL_CHARS, limits.MAX_FEEDBACK_ROWS)


def verdict_records(rows: Sequence[Labelled], verdicts: Sequence[Verdict]) -> list[dict[str, str | None]]:
    return [
        {ANSWER_ID: row.answer_id or None, "outcome": one.outcome, "reason": one.reason}
        for row, one in zip(rows, verdicts, strict=True)
    ]


def _cells(column: Any, name: object) -> list[Any]:
    if isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__"):
        raise UsageError(f"{name} must be a list, with an entry for each row")
    return list(column)


def _plain(value: Any) -> Any:
    """From the types of numpy, pandas and Polars."""
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else str(value)
