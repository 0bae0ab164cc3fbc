"""The ledger on a PostgreSQL server, which also decides who leads.

The leader is whoever holds an advisory lock, on the same connection that writes. When its process ends, the lock
is free at once. A leader that is frozen or cut off keeps its connection, so it also renews a lease. Once that has
run out, a standby has the server end the leader's connection.

A commit whose wait for a synchronous replica is cut short, by a cancel, a restart or the end of its connection,
becomes visible all the same. So what can be read may still be lost, until a later commit has waited in full.
"""

import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psycopg

from meritnet.coordinator.ledger import StorageError
from meritnet.coordinator.ledger.database import Database, refuse_newer
from meritnet.coordinator.ledger.postgres_session import (
    Connection,
    describe_url,
    is_hopeless,
    open_session,
    unusable,
)
from meritnet.coordinator.ledger.schema import APPLICATION_ID, STEPS, script_for
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable

LEASE_SECONDS = 15.0
RENEW_SECONDS = 2.0
IDLE_SECONDS = 10.0  # that the lock's holder may pause while it takes the lead, and has no lease yet
WAITING_BYTES = 4 * limits.MB  # of writes that are sent together

_LOCK = f"{APPLICATION_ID}, current_schema()::regnamespace::oid::int"
_HOLDER = (
    f"SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND (classid::int, objid::int) = ({_LOCK}) "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_NOW = "extract(epoch FROM clock_timestamp())"


class Postgres(Database):
    """It connects when it is first used, and again after a failure, unless it was leading."""

    def __init__(self, url: str, *, read_only: bool = False) -> None:
        super().__init__()
        self._url, self._where, self._read_only = url, describe_url(url), read_only
        self._connection: Connection | None = None
        self._lease: _Lease | None = None
        self._waiting: list[tuple[str, list[Sequence[object]]]] = []
        self._waiting_bytes = 0
        self._in_transaction = self._has_to_begin = self._has_begun = self._has_connected = False
        self._has_skipped_replica = False

    def steps_taken(self) -> int:
        """0 if the database has no ledger yet."""
        if self.value("SELECT to_regclass('meritnet_format')") is None:
            return 0
        refuse_newer(self._where, version := int(self.value("SELECT version FROM meritnet_format")))
        return version

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._connected() as connection:
            self._flush(connection)
            return iter(connection.execute(_with_marks(query), _adapted(values), binary=True).fetchall())

    def table(self, name: str) -> Iterator[Any]:
        with self._connected() as connection:
            self._flush(connection)
            yield from connection.cursor().stream(f"SELECT * FROM {name}", binary=True)

    def is_replicated(self) -> bool:
        return bool(self.value("SHOW synchronous_standby_names"))

    def wait_for_replica(self) -> None:
        """Only a commit that has written something waits, and the replica gets the commits in their order."""
        with self._connected() as connection:
            connection.execute("UPDATE meritnet_format SET version = version")

    def try_to_lead(self) -> bool:
        if self._lease is not None:
            self.close()
        try:
            return super().try_to_lead()
        except BaseException:
            self.close()  # it may hold the lock
            raise

    def check_lead(self) -> None:
        if self._lease is not None and (problem := self._lease.problem):
            raise StorageError(problem)

    def resign(self) -> None:
        if self._lease is not None:
            self._lease.end("this coordinator has given up the lead")
        _cut(self._connection)

    def close(self) -> None:
        self.resign()
        if self._connection is not None:
            self._connection.close()
        self._connection = self._lease = None

    def _take_lock(self) -> bool:
        version = self.steps_taken()
        if not self.value(f"SELECT pg_try_advisory_lock({_LOCK})"):
            lease_age = self.value(f"SELECT {_NOW} - renewed_at FROM leadership") if version else 0
            self._check_holder(is_overdue=lease_age > LEASE_SECONDS)
            return False
        with self._connected() as connection, connection.transaction():
            self._migrate(connection)
            connection.execute(f"UPDATE leadership SET renewed_at = {_NOW}")
            self._lease = _Lease(self._connect(), self.value("SELECT pg_backend_pid()"))
        self._lease.start()
        return True

    def _check_holder(self, *, is_overdue: bool) -> None:
        """End its connection if it has gone silent. If it waits for the server, another leader would do no better."""
        query = (
            f"SELECT pid, usename, session_user, wait_event, {_NOW} - extract(epoch FROM state_change) "
            f"FROM pg_stat_activity WHERE pid IN ({_HOLDER})"
        )
        with self._connected() as connection, connection.transaction():
            connection.execute("SET LOCAL ROLE NONE")  # a connection belongs to the role that logged in
            for pid, role, own_role, event, seconds in connection.execute(query):
                if role not in (own_role, None):
                    cause = (
                        f"its leader is connected as the role {role!r}, and this coordinator as {own_role!r}"
                    )
                    raise unusable(
                        self._url, f"{cause}; use one role, so that each can end the other's connection"
                    )
                if not is_overdue or (seconds is not None and seconds < IDLE_SECONDS):
                    return
                if event == "SyncRep":
                    raise StorageError(f"{self._where}: a commit is waiting for a synchronous replica")
                if event in ("ClientRead", "ClientWrite"):
                    connection.execute("SELECT pg_terminate_backend(%s)", [pid])

    def _migrate(self, connection: Connection) -> None:
        if not (version := self.steps_taken()):
            if self.value("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()"):
                raise UsageError(
                    f"{self._where} has tables that are no meritnet ledger; give it an empty database"
                )
            connection.execute("CREATE TABLE meritnet_format AS SELECT 0 AS version")
        for step in STEPS[version:]:
            connection.execute(script_for(step, "postgres"))
        connection.execute("UPDATE meritnet_format SET version = %s", [len(STEPS)])

    def _checked_epoch(self) -> int:
        self._has_to_begin = True
        return int(self.value("SELECT epoch FROM leadership FOR KEY SHARE"))

    def _execute(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self._has_to_begin = True
        for row in rows:
            if not self._waiting or self._waiting[-1][0] != statement:
                self._waiting.append((statement, []))
            self._waiting[-1][1].append(_adapted(row))
            self._waiting_bytes += 100 + sum(len(value) for value in row if isinstance(value, bytes | str))
            if self._waiting_bytes > WAITING_BYTES or not self._in_transaction:
                with self._connected() as connection:
                    self._flush(connection)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """A writer is alone, so its transaction begins only at its first write. A reader's is one snapshot."""
        self._in_transaction, self._has_to_begin = True, self._read_only
        try:
            yield
            if self._has_begun or self._waiting:
                with self._connected() as connection:
                    self._flush(connection)
                    connection.execute("COMMIT")
        except BaseException:
            if self._has_begun and self._connection is not None:
                with suppress(psycopg.Error):
                    self._connection.execute("ROLLBACK")
            raise
        finally:
            self._in_transaction = self._has_begun = False
            self._waiting, self._waiting_bytes = [], 0

    def _flush(self, connection: Connection) -> None:
        if self._in_transaction and self._has_to_begin and not self._has_begun:
            self._has_begun = True
            connection.execute(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if self._read_only else "BEGIN"
            )
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if waiting:
            with connection.pipeline(), connection.cursor() as cursor:
                for statement, rows in waiting:
                    cursor.executemany(_with_marks(statement), rows)

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            if self._connection is None or (self._connection.closed and not (self._lease or self._has_begun)):
                self._connection = self._connect()
                self._connection.add_notice_handler(self._hear)
            yield self._connection
            if self._has_skipped_replica:
                self._has_skipped_replica = False
                raise StorageError(f"{self._where}: a commit was cancelled before a replica had it")
        except psycopg.errors.InsufficientPrivilege as error:
            raise unusable(self._url, _first_line(error)) from None
        except psycopg.Error as error:
            raise StorageError(f"{self._where}: {_first_line(error)}") from None

    def _hear(self, notice: psycopg.errors.Diagnostic) -> None:
        # Such a commit succeeds with a warning, which has no code of its own and may be in any language.
        self._has_skipped_replica |= notice.source_function == "SyncRepWaitForLSN"

    def _connect(self) -> Connection:
        try:
            return open_session(self._url, read_only=self._read_only)
        except psycopg.Error as error:
            # Once it has worked, even a refused password may pass, so a running coordinator keeps trying.
            raise (UsageError if is_hopeless(error) and not self._has_connected else StorageError)(
                f"cannot reach the ledger {self._where}: {_first_line(error)}"
            ) from None
        finally:
            self._has_connected = True


class _Lease:
    """Renewed on a thread and a connection of its own, since a long round keeps the other two busy."""

    def __init__(self, connection: Connection, holder: int) -> None:
        self._connection, self._holder = connection, holder
        self._renewed_at = time.monotonic()
        self._ended = threading.Event()
        self._cause: str | None = None

    @property
    def problem(self) -> str | None:
        is_old = time.monotonic() - self._renewed_at > LEASE_SECONDS
        return self._cause or (
            f"the database has not been reached for {LEASE_SECONDS:g} s" if is_old else None
        )

    def start(self) -> None:
        threading.Thread(target=self._renew, name="meritnet-lease", daemon=True).start()

    def end(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._ended.set()
        _cut(self._connection)

    def _renew(self) -> None:
        renewal = f"UPDATE leadership SET renewed_at = {_NOW} WHERE %s IN ({_HOLDER})"
        try:
            while not self._ended.wait(RENEW_SECONDS):
                asked_at = time.monotonic()
                if not self._connection.execute(renewal, [self._holder]).rowcount:
                    self.end("the database has ended this coordinator's lead")
                self._renewed_at = asked_at
        except psycopg.Error as error:
            self.end(f"the database is lost: {_first_line(error)}")
        finally:
            self._connection.close()


def _cut(connection: Connection | None) -> None:
    """Unlike closing it, this is safe while another thread waits on it."""
    with suppress(OSError, psycopg.Error):
        if connection is not None:
            with socket.socket(fileno=socket.dup(connection.fileno())) as same:
                same.shutdown(socket.SHUT_RDWR)


@cache
def _with_marks(query: str) -> str:
    return query.replace("?", "%s")


def _adapted(values: Sequence[object]) -> list[object]:
    """As SQLite takes them. PostgreSQL's text cannot hold the character 0, so that is replaced."""
    numbers = (int(value) if isinstance(value, bool) else value for value in values)
    return [str(value).replace("\0", "\ufffd") if isinstance(value, str) else value for value in numbers]


def _first_line(error: Exception) -> str:
    return printable(str(error).strip().partition("\n")[0])
