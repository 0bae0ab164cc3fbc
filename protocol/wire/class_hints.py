"""Noticing answers that mean the task's classes, but do not spell them."""

from collections.abc import Sequence

from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.answer_form import VALUE, AnswerForm
from meritnet.protocol.wire.columns import Array, ClassName


def class_hint(answers: Array, form: AnswerForm) -> str | None:
    """What the model's owner should change, if the answers show it."""
    classes = form.classes
    if not classes or form.type != VALUE or answers.ndim != 1:
        return None
    given = {str(answer).removesuffix(".0") for answer in set(answers[:10_000].tolist())}
    given -= {"None", "nan"}  # gaps
    names = {str(name).removesuffix(".0") for name in classes}
    if given and have_quotes(classes) and given <= {name[1:-1] for name in names}:
        problem = f"the task's classes have quotes around them, as in {printable(classes[0], 40)}"
        return f"{problem}, and the predictions have none; add them, or remove them from the labels"
    # For the classes 1, 2, 3, the answers 0, 1, 2 are valid, but mostly wrong.
    strays = sorted(given - names)
    if strays and given <= set(map(str, range(len(classes)))) and not _are_booleans(names):
        problem = f"{strays[0]} is not one of the classes {listed(classes)}"
        way_out = "give the classes themselves, as in batch.classes[index]"
        return f"the predictions look like class indices, since {problem}; {way_out}"
    return None


def have_quotes(classes: Sequence[ClassName]) -> bool:
    return bool(classes) and all(len(text) > 2 and text[0] == text[-1] == "'" for text in map(str, classes))


def _are_booleans(names: set[str]) -> bool:
    return {name.casefold() for name in names} == {"false", "true"}
