"""The operator's own loss: a function in a Python file. A round commits to the hash of its source."""

import functools
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.scorer import LOSS_METRIC, LossError, scorer_of
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import digest, pack, unpack
from meritnet.tables.decoding import read_text

TRIAL_ROWS = 1000


@dataclass(frozen=True)
class LossFunction:
    path: str
    name: str
    source: str

    @classmethod
    def read(cls, reference: str) -> Self:
        """From "costs.py:cost"."""
        path, _, name = reference.rpartition(":")
        if not path or not name.isidentifier():
            raise UsageError(f"{reference} is not a file and its function, such as costs.py:cost")
        with file_errors(f"cannot read {path}"):
            if Path(path).stat().st_size > limits.MAX_CONFIG_BYTES:
                raise UsageError(f"{path} is over the limit of 1 MB for a loss")
            return cls(path, name, read_text(Path(path)))

    @classmethod
    def load(cls, content: bytes) -> Self:
        return cls(**unpack(content))

    def dump(self) -> bytes:
        return pack(asdict(self))

    @cached_property
    def hash(self) -> str:
        """The same for every encoding and line end, so that a copy on another system has it too."""
        return digest(f"{self.name}\n{self.source}".encode())

    def __call__(self, labels: Array, answers: Array) -> object:
        try:
            return _define(self)(labels, answers)
        except (Exception, SystemExit) as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == self.path
            ]
            place = f"{Path(self.path).name}:{self.name}" + (f", line {lines[-1]}" if lines else "")
            raise LossError(
                f"the task's loss failed ({place}: {type(error).__name__}: {printable(error, 120)})"
            ) from None


@functools.lru_cache(maxsize=limits.MAX_TASKS)
def _define(loss: LossFunction) -> Callable[[Array, Array], object]:
    module = types.ModuleType(f"meritnet_loss_{loss.hash[:12]}")
    module.__file__, sys.modules[module.__name__] = loss.path, module  # dataclasses look their module up
    exec(compile(loss.source, loss.path, "exec"), vars(module))
    if not hasattr(module, loss.name):
        raise NameError(f"the file has no function {loss.name}")
    function: Callable[[Array, Array], object] = getattr(module, loss.name)
    return function


def try_loss(task: str, rules: Rules, loss: LossFunction, labels: Array) -> None:
    """On some labels, so that a loss that cannot work is found before a round has used any rows."""
    try:
        if len(labels):
            LOSS_METRIC.constant_errors(scorer_of(rules, loss).perfect(labels[:TRIAL_ROWS]))
    except LossError as error:
        raise UsageError(f"task {task}: {error}") from None


def loss_of(config: TaskConfig) -> LossFunction | None:
    return LossFunction.read(config.loss) if config.loss else None
