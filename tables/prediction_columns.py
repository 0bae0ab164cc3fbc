"""Which columns of a file hold the predictions. Where that is in doubt, the file is refused."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted, share_a_name
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS, AnswerForm
from meritnet.protocol.wire.classes import class_key, sorted_classes
from meritnet.protocol.wire.column_names import readings
from meritnet.tables.marked_cells import holds_marks
from meritnet.tables.table import Table, family

PREDICTION, CONFIDENCE = "prediction", "confidence"
OF_A_MODEL = re.compile(r"pred|output|forecast|guess|y_?hat", re.IGNORECASE)
_NEGATIONS = {"no", "not", "non", "neg", "negative"}


@dataclass(frozen=True)
class Wanted:
    """What is known of a file before it is read. All these are names of columns."""

    form: AnswerForm
    ids: Sequence[str] = ()  # together they say which row a prediction is about
    predictions: Sequence[str] = ()  # if the user has named them
    labels: Sequence[str] = ()
    inputs: Sequence[str] = ()  # what the model was given, which its file may repeat
    needs_ids: bool = False  # then the first column holds them, if none has their name
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the values of the rows to keep


@dataclass(frozen=True)
class Choice:
    whole: str | None = None  # a column in which each cell is a whole answer
    parts: list[str | None] = field(default_factory=list)  # or else one for each of the form's `column_names`
    spare: list[str] = field(default_factory=list)  # beside `parts`: maybe classes that the task lacks

    @property
    def columns(self) -> list[str]:
        return list(filter(None, [self.whole, *self.parts]))


def choose_columns(table: Table, names: list[str], wanted: Wanted) -> Choice:
    """`names` are the columns that are neither ids nor the confidence."""
    form = wanted.form
    if wanted.predictions:
        return _as_named([table.find(name, "prediction") for name in wanted.predictions], table, wanted)
    if table.answer_column in names:
        return Choice(table.answer_column)
    if not table.has_header and len(names) in (1, form.width):
        return Choice(names[0]) if len(names) == 1 else Choice(parts=[*names])
    marked = [name for name in names if form.type == LIST and _has_marks(table, name)]
    if (
        len(marked) == 1
        and not table.match(PREDICTION)
        and not share_a_name(set(names) - {*marked}, wanted.labels)
    ):
        return Choice(marked[0])  # whatever a tool has written beside it
    own = {*map(fold, [PREDICTION, *wanted.labels, *form.column_names])}
    inputs = set(map(fold, wanted.inputs)) - own
    if len(names) > 1:  # the truth may be a copy of this file, and so have the model's column too
        names = [name for name in names if fold(name) not in inputs or OF_A_MODEL.search(name)]
    choice = _by_parts(names, form) if table.has_header else None
    choice = choice or _whole(names, table, wanted)
    rivals = [name for name in names if name not in choice.columns]
    if rivals and share_a_name(choice.columns, wanted.labels):
        doubt = (
            f"{listed(map(quoted, choice.columns))} may be the truth, beside {listed(map(quoted, rivals))}"
        )
        way_out = "keep only the prediction" if wanted.needs_ids else "say which to score with --prediction"
        raise table.error(f"{doubt}; {way_out}")
    return choice


def _has_marks(table: Table, name: str) -> bool:
    return family(table.columns[name]) == "text" and holds_marks(table.series(name))


def _parts_among(names: list[str], form: AnswerForm) -> Choice:
    parts = [None if place is None else names[place] for place in form.find_columns(names)]
    used = set(parts)
    return Choice(parts=parts, spare=[name for name in names if name not in used])


def _by_parts(names: list[str], form: AnswerForm) -> Choice | None:
    """A class may lack its column, unless another column may be that one, misspelt."""
    choice = _parts_among(names, form)
    has_positive = form.positive is not None and choice.parts[form.positive] is not None
    is_enough = None not in choice.parts or has_positive or (form.classes and not choice.spare)
    return choice if choice.columns and is_enough else None


def _as_named(names: list[str], table: Table, wanted: Wanted) -> Choice:
    """By their names if those say what they hold, and else in the order given."""
    form = wanted.form
    choice = _parts_among(names, form)
    if choice.columns and (None not in choice.parts or (form.classes and not choice.spare)):
        return choice
    if len(names) == 1 and not choice.columns:
        return Choice(names[0])
    if len(names) == form.width and all(
        part in (None, name) for part, name in zip(choice.parts, names, strict=True)
    ):
        return Choice(parts=[*names])
    each = f"one for each of {listed(form.column_names)}, in that order" if form.shape else "one"
    raise table.error(f"--prediction names {listed(names)}, and must name {each}")


def _whole(names: list[str], table: Table, wanted: Wanted) -> Choice:
    form = wanted.form
    usual = [PREDICTION, *wanted.labels[: len(wanted.labels) == 1]]
    # The label's name goes first so that a rival is noticed. A node has no --prediction, so there the rival wins.
    for name in usual if wanted.needs_ids else reversed(usual):
        if (column := table.match(name)) in names:
            return Choice(column)
    if len(names) != 1 or _parts_among(names, form).columns:
        one = f"a column {' or '.join(map(quoted, usual))}"
        each = f"the columns {listed(form.column_names)}"
        needs = f"{one}, or {each}" if form.type == TAGS else each if form.shape else one
        raise UsageError(
            f"{table.path} needs {needs}; it has {listed(table.columns)}{_advice(names, wanted)}"
        )
    [name] = names
    if form.positive is not None and form.classes:
        positive, negative = form.classes[form.positive], form.classes[1 - form.positive]
        doubtful = _NEGATIONS - _words(positive)
        # In `prob_0` and `prob_1`, a model has numbered the classes, maybe by sorting them.
        codes = {"0"} if sorted_classes(form.classes)[1] == positive else {"0", "1"}
        is_coded = codes.intersection(list(readings(name))[1:])
        if is_coded or _words(name) & doubtful or _words(negative) <= _words(name):
            problem = f"{quoted(name)} may be the probability of {quoted(negative)} or of {quoted(positive)}"
            raise table.error(f"{problem}; name the column for its class")
    return Choice(name)


def _words(name: object) -> set[str]:
    return set(map(class_key, re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))))


def _advice(names: list[str], wanted: Wanted) -> str:
    form = wanted.form
    levels = [name.replace(",", ".") for name in names if re.fullmatch(r"0[.,]\d+", name)]
    if levels and not form.classes:
        kind = "" if form.quantiles else "--kind quantiles "
        return f". For these quantiles, add {kind}--quantiles {','.join(sorted(levels, key=float)[:30])}"
    if wanted.needs_ids:
        return ""
    if form.type == PROBABILITIES and form.width == 2 and form.positive is None:
        return ". Name the right ones with --prediction. One is enough if its class is named as `positive` (--positive)"
    classes = ", or list all classes with --classes" * bool(form.classes and form.shape)
    long = ". A file with a row for each value needs --id" * bool(form.shape)
    return f". Say which to score with --prediction{classes}{long}"
