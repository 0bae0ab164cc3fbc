"""Which of a tagger's or a detector's labels are the task's."""

import functools
import logging
from collections.abc import Iterable

from meritnet.node.batch import Batch
from meritnet.node.models.marks import OUTSIDE, class_of
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.answer_form import LIST
from meritnet.protocol.wire.classes import ClassName

log = logging.getLogger("meritnet.node")


def read_renames(given: object, labels: Iterable[str], model: str) -> dict[str, str]:
    """From `--param labels`."""
    if given is None:
        return {}
    if not (isinstance(given, dict) and all(isinstance(name, str | int) for name in given.values())):
        raise UsageError("""--param labels takes new names, as in --param 'labels={"PER": "person"}'""")
    known = dict.fromkeys(labels)
    if unknown := [label for label in given if label not in known]:
        raise UsageError(f"--param labels names {listed(unknown)}, and hf:{model} has {listed(known)}")
    return {label: str(name) for label, name in given.items()}


class Labels:
    def __init__(self, model: str, gives: str, labels: Iterable[str]) -> None:
        self._model, self._gives = model, gives
        self._labels = [label for label in dict.fromkeys(labels) if label != OUTSIDE]
        self._match = functools.lru_cache(maxsize=64)(self._match_once)

    def for_task(self, batch: Batch) -> dict[str, ClassName]:
        """The task's class for each label that has one. Any other label could only be wrong."""
        if batch._form.type != LIST or not batch.classes:
            kind = printable(batch.kind)
            raise UsageError(
                f"hf:{self._model} gives {self._gives}, and task {batch.task} is of the kind {kind}"
            )
        return self._match(batch.task, tuple(batch.classes))

    def _match_once(self, task: str, classes: tuple[ClassName, ...]) -> dict[str, ClassName]:
        matches = {label: name for label in self._labels if (name := class_of(label, classes)) is not None}
        lacking = [name for name in classes if name not in matches.values()]
        dropped = [label for label in self._labels if label not in matches]
        if not matches:
            raise UsageError(
                f"hf:{self._model} has the labels {listed(self._labels)}, and task {task} has "
                f"{listed(classes)}. Say which is which, as in "
                f"""--param 'labels={{"{printable(self._labels[0])}": "{printable(classes[0])}"}}'"""
            )
        news = [f"has no label for {listed(lacking)}"] * bool(lacking)
        news += [f"leaves out its labels {listed(dropped)}, which the task lacks"] * bool(dropped)
        if news:
            level = logging.WARNING if lacking else logging.INFO
            log.log(level, "%s: hf:%s %s", task, self._model, ", and ".join(news))
        return matches
