"""The operator's own loss: a function in a Python file. A round commits to the hash of its source."""

import threading
import weakref
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.scorer import LOSS_METRIC, LossError, scorer_of
from meritnet.coordinator.tasks.loss_process import LossProcess
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import digest, pack, unpack
from meritnet.tables.decoding import read_text

TRIAL_ROWS = 1000

_processes = weakref.WeakValueDictionary[tuple[str, str, str], LossProcess]()
_processes_lock = threading.Lock()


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
        """Raises LossError if the function raises, crashes or takes too long. Any thread may call it."""
        return self._process.call(labels, answers)

    @cached_property
    def _process(self) -> LossProcess:
        """Equal losses share one, so that a round's copy need not load the file again."""
        definition = self.path, self.name, self.source
        with _processes_lock:
            return _processes.setdefault(definition, LossProcess(*definition))


def try_loss(task: str, rules: Rules, loss: LossFunction, labels: Array) -> None:
    """On some labels, so that a loss that cannot work is found before a round has used any rows."""
    try:
        if len(labels):
            LOSS_METRIC.constant_errors(scorer_of(rules, loss).perfect(labels[:TRIAL_ROWS]))
    except LossError as error:
        raise UsageError(f"task {task}: {error}") from None


def loss_of(config: TaskConfig) -> LossFunction | None:
    return LossFunction.read(config.loss) if config.loss else None
