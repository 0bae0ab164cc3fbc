"""Opening a connection to PostgreSQL that a ledger can rely on, however the server is set up."""

import re
from contextlib import ExitStack, suppress
from itertools import zip_longest
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable

Connection = psycopg.Connection[Any]

_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "target_session_attrs": "read-write",  # of several hosts, the primary
    "application_name": "meritnet",
}
# Each is set even if it has that value already, since a reload of the server would change an inherited one.
# The warnings are needed to hear of a commit that did not wait for its replica.
_SETTINGS = """
    SELECT set_config('search_path', %s, false),
        set_config('synchronous_commit',
            CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false),
        set_config('default_transaction_isolation', 'read committed', false),
        set_config('client_min_messages', 'warning', false)
"""
_PLACE = """
    SELECT (SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass('meritnet_format')),
        quote_ident(current_schema()), current_setting('search_path'), current_setting('server_encoding')
"""
_HOPELESS = re.compile("authentication failed|no password supplied|does not exist|no pg_hba.conf entry")


def describe_url(url: str) -> str:
    """Without the user and the password.

    No message quotes a URL, since a malformed one may hold a password anywhere.
    """
    with suppress(psycopg.Error):
        settings, after_scheme = conninfo_to_dict(url), url.partition("://")[2].partition("?")[0]
        if "@" not in after_scheme.partition("/")[2] and url.count("@") == after_scheme.count("@") <= 1:
            hosts, ports = (str(settings.get(name, "")).split(",") for name in ("host", "port"))
            places = ",".join(":".join(filter(None, pair)) for pair in zip_longest(hosts, ports))
            return f"postgresql://{places}/{settings.get('dbname', '')}"
    raise UsageError(
        "`ledger` must look like postgresql://user:password@host/database; percent-encode @ / ? in a password"
    )


def open_session(url: str, *, read_only: bool) -> Connection:
    """It sees only the ledger's schema, so that one that is created later cannot take its place."""
    with ExitStack() as on_failure:
        on_failure.callback((connection := _connect(url)).close)
        if _is_shared(connection, url):
            cause = "a pooler shares its connections between clients, so the leader's lock would not hold"
            raise unusable(url, f"{cause}; connect directly, or use the pooler's session mode")
        [(ledgers_schema, first_schema, path, encoding)] = connection.execute(_PLACE)
        if not (schema := ledgers_schema or first_schema):
            cause = f"no schema in its search_path ({printable(path)}) exists and is open to this role"
            raise unusable(url, f"{cause}; create one, or grant USAGE on it")
        if encoding != "UTF8" and not (read_only and ledgers_schema):  # a backup is the way out
            way_out = "move any ledger there with `meritnet backup` and `meritnet restore`"
            raise unusable(
                url, f"its encoding is {encoding}; make a database with the encoding UTF8, and {way_out}"
            )
        connection.execute(_SETTINGS, [schema])
        on_failure.pop_all()
    return connection


def unusable(url: str, cause: str) -> UsageError:
    return UsageError(f"cannot use the ledger {describe_url(url)}: {cause}")


def is_hopeless(error: psycopg.Error) -> bool:
    """Whether a failure to connect is the URL's fault."""
    return bool(_HOPELESS.search(str(error)))


def _connect(url: str) -> Connection:
    settings = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
    return psycopg.connect(make_conninfo("", **settings), autocommit=True)


def _is_shared(connection: Connection, url: str) -> bool:
    """Whether clients take turns on the server's processes, as under a pooler in transaction mode."""

    def process_of(client: Connection) -> int:
        [(pid,)] = client.execute("SELECT pg_backend_pid()", prepare=False)
        return int(pid)

    if process_of(connection) == connection.info.backend_pid:  # a pooler makes this number up
        return False
    # A pool hands out either its last used process, which both clients then get, or each in turn.
    with _connect(url) as other:
        seen = {(client, process_of(client)) for client in [connection, connection, other, other] * 4}
    return not len(seen) == len({pid for _, pid in seen}) == 2
