"""A ledger on servers that are set up in other ways than ours, or whose replica is away."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from meritnet.coordinator.broker.local import free_port
from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.ledger import StorageError, locate
from meritnet.coordinator.ledger import postgres as driver
from meritnet.coordinator.ledger.schema import STEPS, TABLES
from meritnet.coordinator.runtime.watermark import Watermark, ledger_lag
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import TASK, perfect, write_config, write_task
from tests.support.postgres import PASSWORD, Postgres
from tests.support.processes import wait_for

pytestmark = pytest.mark.long

WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def refusal(processes, tmp_path):
    """What a coordinator on that URL says as it stops."""

    def start(url):
        write_task(tmp_path / "data.csv")
        write_config(tmp_path, TASK, ledger=url, broker=f"local:{free_port()}")
        ended = processes.meritnet("coordinator", "meritnet.toml").ends(2, seconds=30)
        assert "Traceback" not in ended.err and PASSWORD not in ended.err
        return ended.err.splitlines()[-1]

    return start


def store_answer(ledger, node="a"):
    with ledger.transaction():
        ledger.rounds.put_answer("t", 1, node, b"signed", None, 0)


@pytest.fixture
def stalled(monkeypatch):
    """A server, some threads, and a leader's commit that waits for a replica that is away."""
    monkeypatch.setattr(driver, "RENEW_SECONDS", 1000)
    with (
        ThreadPoolExecutor() as threads,
        Postgres("fsync=off client_min_messages=error") as server,
        locate(server.create().url("postgres")).claim() as leader,
    ):
        assert leader.try_to_lead()
        server.sql("UPDATE leadership SET renewed_at = 0")
        server.sql("ALTER SYSTEM SET synchronous_standby_names = 'away'")
        server.sql("SELECT pg_reload_conf()")
        wait_for(leader.is_replicated)
        server.sql("CHECKPOINT")  # its process is the one that turns the waiting on
        commit = threads.submit(store_answer, leader)
        wait_for(lambda: server.sql(WAITING))
        try:
            yield server, threads, commit
        finally:
            server.kill()


def test_a_commit_whose_wait_for_the_replica_is_cancelled_has_not_succeeded(stalled):
    server, _, commit = stalled
    server.sql(f"SELECT pg_cancel_backend(pid) FROM ({WAITING}) AS waiting")
    with pytest.raises(StorageError, match="before a replica had it"):
        commit.result()


def test_a_standby_leaves_a_commit_that_waits_for_the_replica_alone(stalled, monkeypatch):
    monkeypatch.setattr(driver, "IDLE_SECONDS", 0)
    server, _, commit = stalled
    with (
        locate(server.url("postgres")).claim() as standby,
        pytest.raises(StorageError, match="waiting for a synchronous replica"),
    ):
        standby.try_to_lead()
    server.wait_for_commits(None)
    assert commit.exception() is None


@pytest.mark.parametrize("exposed_by", ["ending its connection", "a restart"])
def test_a_standby_marks_only_what_the_replica_has(stalled, tmp_path, exposed_by):
    server, threads, _ = stalled
    if exposed_by == "a restart":
        server.kill()
        server.start().sql("CHECKPOINT")
    else:
        server.sql(f"SELECT pg_terminate_backend(pid, 10000) FROM ({WAITING}) AS waiting")
    write_config(tmp_path, TASK, ledger=server.url("postgres"))
    config = load_config(tmp_path / "meritnet.toml")
    with config.ledger_location.claim() as standby:
        assert standby.progress().answers == 1
        look = threads.submit(Watermark(config, standby).follow_ledger)
        wait_for(lambda: look.done() or server.sql(WAITING))
        assert ledger_lag(config, None) is None
        server.wait_for_commits(None)
        look.result()
    assert "lacks 1 receipted answer" in ledger_lag(config, None)


@pytest.mark.parametrize("turned_off", ["before the start", "while it leads"])
def test_a_crash_loses_no_commit_on_a_server_with_synchronous_commit_off(turned_off):
    def turn_off():
        server.sql("ALTER SYSTEM SET synchronous_commit = off")
        server.sql("SELECT pg_reload_conf()")
        wait_for(lambda: server.sql("SHOW synchronous_commit") == [("off",)])

    with Postgres("wal_writer_delay=10s") as server:
        location = locate(server.create().url("postgres"))
        if turned_off == "before the start":
            turn_off()
        with location.claim() as ledger:
            assert ledger.try_to_lead()
            turn_off()
            for node in range(20):
                store_answer(ledger, str(node))
            server.kill()
        assert server.start().sql("SELECT count(*) FROM answers") == [(20,)]


@pytest.mark.parametrize(
    ("setting", "inherited", "used"),
    [
        ("synchronous_commit", "local", "on"),
        ("synchronous_commit", "remote_write", "on"),
        ("synchronous_commit", "remote_apply", "remote_apply"),
        ("default_transaction_isolation", "serializable", "read committed"),
        ("client_encoding", "LATIN1", "UTF8"),
    ],
)
def test_the_settings_that_a_ledger_depends_on_are_not_inherited(postgres, setting, inherited, used):
    with locate(f"{postgres.new_schema()}%20-c{setting}%3D{inherited}").claim() as ledger:
        assert ledger.database.value(f"SHOW {setting}") == used


@pytest.mark.parametrize("begun_at", [0, 3])
def test_rounds_go_on_under_a_publication_for_all_tables(postgres, network, monkeypatch, tmp_path, begun_at):
    monkeypatch.setenv("MERITNET_LEDGER", url := postgres.new_database())
    Identity.load(tmp_path / "state/coordinator.key")
    if begun_at:
        with monkeypatch.context() as patch, locate(url).claim() as old:
            patch.setattr(driver, "STEPS", STEPS[:begun_at])
            assert old.try_to_lead()
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES", url)
    net = network(folder=tmp_path)
    net.node("a", perfect)
    net.run_rounds(2)
    assert net.ledger.results.latest() == 2
    tables = "SELECT tablename FROM pg_publication_tables"
    keyed = f"{tables} JOIN pg_constraint ON conrelid = to_regclass(tablename) AND contype = 'p'"
    everything = {(name,) for name in (*TABLES, "leadership", "meritnet_format")}
    assert set(postgres.sql(keyed, url)) == set(postgres.sql(tables, url)) == everything


def test_a_schema_that_is_created_later_admits_no_second_leader(postgres, monkeypatch):
    monkeypatch.setattr(driver, "RENEW_SECONDS", 0.05)
    location = locate(url := postgres.new_database())
    with location.claim() as leader, location.claim() as early, location.claim() as late:
        assert leader.try_to_lead() and not early.try_to_lead()
        postgres.sql("CREATE SCHEMA meritnet", url)  # the role's name, which comes first in the search path
        assert not late.try_to_lead() and not early.try_to_lead()
        lease = postgres.sql("SELECT renewed_at FROM leadership", url)
        wait_for(lambda: postgres.sql("SELECT renewed_at FROM leadership", url) != lease)
        store_answer(leader)
        leader.close()
        wait_for(late.try_to_lead)
        assert late.progress().answers == 1
    assert postgres.sql("SELECT * FROM pg_tables WHERE schemaname = 'meritnet'", url) == []


def test_a_missing_schema_is_refused(postgres, refusal):
    said = refusal(f"{postgres.url('postgres')}?options=-csearch_path%3Dnowhere")
    assert "no schema in its search_path (nowhere) exists" in said


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_is_refused(postgres, refusal, encoding):
    assert f"its encoding is {encoding}" in refusal(postgres.new_database(f"ENCODING {encoding} LOCALE 'C'"))


def test_a_ledger_in_another_encoding_can_still_be_copied_out(postgres, tmp_path):
    location = locate(url := postgres.new_database("ENCODING LATIN1 LOCALE 'C'"))
    postgres.sql("CREATE TABLE meritnet_format AS SELECT 3 AS version", url)
    postgres.sql("".join(driver.script_for(step, "postgres") for step in STEPS[:3]), url)
    postgres.sql("INSERT INTO accounts VALUES ('a', 'Zoë')", url)
    with location.read() as ledger:
        (copy := locate(str(tmp_path))).copy_from(ledger)
    with copy.read() as ledger:
        assert ledger.accounts() == {"a": "Zoë"}


@pytest.mark.parametrize(
    "settings",
    ["pool_mode = transaction", "pool_mode = transaction\nserver_round_robin = 1", "pool_mode = statement"],
)
def test_a_pooler_that_shares_connections_is_refused(postgres, refusal, settings):
    with postgres.pooled(postgres.new_database(), settings) as url:
        if "round_robin" in settings:  # so that the pool has two connections to take turns
            with psycopg.connect(url) as one, psycopg.connect(url) as other:
                assert one.execute("SELECT 1").fetchone() == other.execute("SELECT 1").fetchone()
        assert "a pooler shares its connections" in refusal(url)


def test_a_pooler_in_session_mode_keeps_to_one_leader(postgres):
    with postgres.pooled(postgres.new_database(), "pool_mode = session") as url:
        location = locate(url)
        with location.claim() as leader, location.claim() as standby:
            assert leader.try_to_lead() and not standby.try_to_lead()
            store_answer(leader)
            leader.close()
            wait_for(standby.try_to_lead)
            assert standby.progress().answers == 1


def as_role(postgres, url, role, *options):
    """The role may use every table, and is no superuser."""
    postgres.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data, pg_write_all_data"
    )
    return url.replace("//meritnet:", f"//{role}:") + "".join(f"%20-c{option}" for option in options)


def test_a_standby_under_another_role_is_refused(postgres, refusal, tmp_path):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, TASK, ledger=(url := postgres.new_schema()))
    Identity.load(load_config(tmp_path / "meritnet.toml").key_path)
    with locate(url).claim() as leader:
        assert leader.try_to_lead()
        said = refusal(as_role(postgres, url, "other"))
    assert "as the role 'meritnet'" in said and "as 'other'" in said


def test_a_standby_ends_a_frozen_leader_also_if_their_role_switches_to_another(postgres, monkeypatch):
    monkeypatch.setattr(driver, "RENEW_SECONDS", 1000)
    monkeypatch.setattr(driver, "IDLE_SECONDS", 0)
    url = as_role(postgres, own := postgres.new_schema(), "switching", "role%3Downers")
    postgres.sql("CREATE ROLE owners ROLE switching")
    postgres.sql(f"GRANT ALL ON SCHEMA {own.rpartition('%3D')[2]} TO owners")
    with locate(url).claim() as frozen, locate(url).claim() as standby:
        assert frozen.try_to_lead() and not standby.try_to_lead()
        postgres.sql("UPDATE leadership SET renewed_at = 0", own)
        wait_for(standby.try_to_lead)


def test_a_coordinator_that_is_just_taking_the_lead_is_not_ended(postgres):
    """Until it has migrated the ledger, the lease is the last leader's."""
    location = locate(url := postgres.new_schema())
    with location.claim() as last:
        assert last.try_to_lead()
    postgres.sql("UPDATE leadership SET renewed_at = 0", url)
    with psycopg.connect(url, autocommit=True) as taker, location.claim() as standby:
        taker.execute(f"SELECT pg_advisory_lock({driver._LOCK})")
        assert not standby.try_to_lead()
        assert taker.execute("SELECT 1").fetchone() == (1,)
