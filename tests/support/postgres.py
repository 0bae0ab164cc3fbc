"""A PostgreSQL cluster of the tests' own, on loopback and a free port. It never runs as root."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from meritnet.coordinator.broker.local import free_port, is_listening
from tests.support.processes import need, wait_for

PASSWORD = "s3cret-password"
USER = "nobody" if os.geteuid() == 0 else None


def program(name):
    installed = sorted(
        Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: int(path.parts[-3])
    )
    return str(installed[-1]) if installed else need(name)


def url_of(ports, database="postgres"):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://meritnet:{PASSWORD}@{hosts}/{database}"


class Postgres:
    def __init__(self, settings=""):
        # Outside pytest's folders, which only their owner may enter.
        self.folder, self.port, self.server = (
            Path(tempfile.mkdtemp(prefix="meritnet-postgres-")),
            free_port(),
            None,
        )
        self._data, self._settings, self._names = self.folder / "data", settings, itertools.count()
        (self.folder / "password").write_text(PASSWORD)
        if USER:
            shutil.chown(self.folder, USER)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def create(self):
        self._run(
            "initdb",
            "-D",
            self._data,
            "-U",
            "meritnet",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-N",
            "-E",
            "UTF8",
        )
        return self.start()

    def follow(self, primary, name="replica"):
        """Become its replica, from a new copy."""
        shutil.rmtree(self._data, ignore_errors=True)
        source = f"{primary.url('postgres')}?application_name={name}"
        self._run("pg_basebackup", "-D", self._data, "-d", source, "-R", "-c", "fast", "--no-sync")
        return self.start()

    def start(self):
        options = (
            f"port={self.port} listen_addresses=127.0.0.1 unix_socket_directories= {self._settings}".split()
        )
        command = [program("postgres"), "-D", self._data, *(f"--{option}" for option in options)]

        def is_ready():
            if (
                self.server is None or self.server.poll() is not None
            ):  # after a kill, it needs the old ones to be gone
                with (self.folder / "log").open("ab") as log:
                    self.server = subprocess.Popen(
                        command, user=USER, cwd=self.folder, stdout=log, stderr=log
                    )
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")

        self.server = None
        wait_for(is_ready, lambda: (self.folder / "log").read_text()[-2000:])
        return self

    def kill(self):
        """All of its processes at once, as a power cut would."""
        if self.server and self.server.poll() is None:
            self.server.send_signal(signal.SIGSTOP)
            for child in Path(f"/proc/{self.server.pid}/task/{self.server.pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
            self.server.kill()
            self.server.wait()

    def url(self, database):
        return url_of([self.port], database)

    def new_schema(self):
        """The URL of an empty place for a ledger. It is much quicker to make than a database."""
        self.sql(f"CREATE SCHEMA {(name := f'ledger{next(self._names)}')}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def new_database(self, options=""):
        self.sql(f"CREATE DATABASE {(name := f'database{next(self._names)}')} TEMPLATE template0 {options}")
        return self.url(name)

    @contextmanager
    def pooled(self, url, settings):
        """That URL through a PgBouncer."""
        port, users, file = free_port(), self.folder / "users", self.folder / "pgbouncer.ini"
        users.write_text(f'"meritnet" "{PASSWORD}"\n')
        file.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {users}\n{settings}\n"
        )
        with subprocess.Popen([need("pgbouncer"), "--quiet", file], user=USER, cwd=self.folder) as pooler:
            try:
                wait_for(lambda: is_listening(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def wait_for_commits(self, replica):
        """From now on, a commit waits for that replica; with None, for nobody."""
        self.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{replica or ''}'")
        self.sql("SELECT pg_reload_conf()")
        if replica:
            wait_for(lambda: self.sql("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))

    def _run(self, name, *arguments):
        subprocess.run(
            [program(name), *arguments], user=USER, cwd=self.folder, check=True, capture_output=True
        )
