"""The ledger in an SQLite file."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from meritnet.coordinator.ledger import StorageError
from meritnet.coordinator.ledger.database import Database, LedgerLost, refuse_newer
from meritnet.coordinator.ledger.line_blocks import StoredLine, compress, pack_block
from meritnet.coordinator.ledger.schema import APPLICATION_ID, STAND_INS, STEPS, script_for
from meritnet.protocol.errors import UsageError

_WRITER_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, a plain fsync leaves the data in the drive's cache
    "journal_size_limit = 67108864",
)


class Sqlite(Database):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        self.connection = connection
        self._files: dict[Path, object] = {}  # that must stay as they are, with what identifies them
        self._has_led = False
        self._identify: Callable[[Path], object] = _inode
        connection.create_function("exact_add", 2, lambda one, other: str(int(one) + int(other)))
        connection.create_function("compress", 1, compress)
        connection.create_aggregate("pack_lines", 4, _LinePacker)  # type: ignore[arg-type]

    @classmethod
    def open_to_write(cls, path: Path, steps: int | None = None) -> Self:
        """It is made or upgraded, to the format `steps` or the latest. Any other file is refused untouched."""
        with _refusing(path):
            database = cls._open(path, "mode=rwc", partial(cls._prepare_to_write, steps=steps))
            database._watch(path, _inode)
        return database

    @classmethod
    def open_to_read(cls, path: Path) -> Self:
        with _refusing(path):
            with suppress(StorageError):
                return cls._open(path, "mode=rw", cls._prepare_to_read)
            # SQLite's readers write a file of locks, which fails on a full or read-only disk. A running
            # coordinator has made that file already. So none is running, and the ledger can be read without locks.
            mode = "mode=ro&vfs=unix-none" if _log_of(path).exists() else "immutable=1"
            database = cls._open(path, mode, cls._prepare_to_read, "locking_mode = EXCLUSIVE")
            database._watch(path, _version)
        return database

    @classmethod
    def _open(cls, path: Path, mode: str, prepare: Callable[[Self, Path], None], *settings: str) -> Self:
        uri = f"{path.resolve().as_uri()}?{mode}"
        with _translated_errors(), ExitStack() as on_failure:
            database = cls(sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False))
            on_failure.callback(database.connection.close)
            database._set(*settings)
            prepare(database, path)
            on_failure.pop_all()
        return database

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        with _translated_errors():
            yield from iter(self.connection.execute(query, values).fetchone, None)

    def row(self, query: str, *values: object) -> Any:
        with _translated_errors():
            return self.connection.execute(query, values).fetchone()

    def close(self) -> None:
        self.connection.close()

    def _execute(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with _translated_errors():
            self.connection.executemany(statement, rows)

    def _take_lock(self) -> bool:
        """The lock is on the file, and is held already. After a failure, a write of some size must reach the disk."""
        if self._has_led:
            with self.transaction():
                self.write("INSERT OR REPLACE INTO parts VALUES ('', 0, 'probe', randomblob(262144))")
            with self.transaction():
                self.write("DELETE FROM parts WHERE name = 'probe'")
        self._has_led = True
        return True

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.row("BEGIN")
        try:
            yield
            self._check_files()
            self.row("COMMIT")
        except BaseException:
            if self.connection.in_transaction:
                self.row("ROLLBACK")
            raise

    def copy_to(self, path: Path) -> None:
        """A consistent copy, also while another process writes."""
        with _translated_errors(), closing(sqlite3.connect(path)) as copy:
            path.chmod(0o600)
            self.connection.backup(copy)
            # So that it is one file, and needs no other to be read.
            copy.execute("PRAGMA journal_mode = DELETE")

    def _set(self, *settings: str) -> None:
        for setting in settings:
            self.row(f"PRAGMA {setting}")

    def _watch(self, path: Path, identify: Callable[[Path], object]) -> None:
        self._identify = identify
        self._files = {file: identify(file) for file in (path, _log_of(path))}

    def _check_files(self) -> None:
        """SQLite goes on writing to a deleted file, and everything in it is lost when the process ends."""
        for path, known in self._files.items():
            if self._identify(path) != known:
                raise LedgerLost(f"{path} was deleted or replaced while it was in use")

    def _steps_taken(self, path: Path) -> int:
        is_ours = self.value("PRAGMA application_id") == APPLICATION_ID
        version: int = self.value("PRAGMA user_version")
        if is_ours:
            refuse_newer(path, version)
        if not is_ours and self.value("SELECT count(*) FROM sqlite_master"):
            raise UsageError(f"{path} is not a meritnet ledger; choose another `state` folder")
        return version

    def _prepare_to_read(self, path: Path) -> None:
        if not (version := self._steps_taken(path)):
            raise UsageError(f"the ledger {path} is empty; start its coordinator once")
        self._set("temp_store = MEMORY")
        self.connection.executescript("".join(STAND_INS[version - 1 :]))
        self._set("query_only = ON")

    def _prepare_to_write(self, path: Path, steps: int | None) -> None:
        version = self._steps_taken(path)
        path.chmod(0o600)  # it holds labels
        self._set(*_WRITER_SETTINGS)
        for number, step in enumerate(STEPS[version:steps], start=version + 1):
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
            self.connection.executescript(f"BEGIN; {script_for(step, 'sqlite')}; {marks}; COMMIT")
        self.row("SELECT count(*) FROM owner")  # the first read makes the write-ahead log


class _LinePacker:
    """An aggregate for the step that packs lines into blocks."""

    def __init__(self) -> None:
        self._lines: list[StoredLine] = []

    def step(self, node: str, place: int, payout: int, content: str) -> None:
        self._lines.append(StoredLine(node, place, payout, content.encode()))

    def finalize(self) -> bytes:
        return pack_block(self._lines)


def _log_of(path: Path) -> Path:
    real = path.resolve()
    return real.with_name(f"{real.name}-wal")


def _inode(path: Path) -> object:
    try:
        return path.stat().st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


def _version(path: Path) -> object:
    return path.exists() and path.stat().st_mtime_ns


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except (StorageError, OSError) as error:
        raise UsageError(f"cannot use the ledger {path}: {error}") from None


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StorageError(str(error)) from error
