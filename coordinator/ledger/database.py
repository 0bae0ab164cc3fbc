"""Opening the ledger's file safely, and transactions on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meritnet.coordinator.ledger.schema import APPLICATION_ID, STEPS
from meritnet.protocol.errors import UsageError


def connect(path: Path, *, writable: bool) -> sqlite3.Connection:
    """A writable ledger is made or upgraded as needed. Anything else is refused before it is touched."""
    try:
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if writable else 'rw'}"
        database = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise UsageError(f"cannot open the ledger {path}: {error}") from None
    try:
        version = _version(database, path)
        if not writable:
            database.execute("PRAGMA query_only = ON")
            if version < len(STEPS):
                raise UsageError(
                    f"the ledger {path} is empty or from an earlier meritnet; start its coordinator once"
                )
            return database
        path.chmod(0o600)  # it holds labels
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA journal_size_limit = 67108864")
        for number, step in enumerate(STEPS[version:], start=version + 1):
            database.executescript(
                f"BEGIN; {step}; PRAGMA application_id = {APPLICATION_ID}; "
                f"PRAGMA user_version = {number}; COMMIT"
            )
    except (sqlite3.Error, OSError) as error:
        database.close()
        raise UsageError(f"cannot use the ledger {path}: {error}") from None
    except UsageError:
        database.close()
        raise
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN")
    try:
        yield
        database.execute("COMMIT")
    except BaseException:
        if database.in_transaction:
            database.execute("ROLLBACK")
        raise


def _version(database: sqlite3.Connection, path: Path) -> int:
    application, version, tables = (
        database.execute(query).fetchone()[0]
        for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
    )
    if version > len(STEPS) and application == APPLICATION_ID:
        raise UsageError(
            f"the ledger {path} has format {version}, from a newer meritnet than this "
            f"one (format {len(STEPS)}); upgrade meritnet. The file was not touched"
        )
    if tables and application != APPLICATION_ID:
        raise UsageError(f"{path} is not a meritnet ledger; choose another `state` folder")
    return int(version)
