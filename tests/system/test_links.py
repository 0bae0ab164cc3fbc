"""Slow links, WebSockets, and brokers that are full or refuse things."""

import os
import resource
import time

import pytest

from meritnet.coordinator.broker.local import free_port
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Link, Packet
from tests.support.connections import received
from tests.support.data import TASK, write_config, write_task
from tests.support.processes import ROOT, Mosquitto, need
from tests.support.transfers import slow_round


@pytest.mark.long
@pytest.mark.parametrize("party", ["node", "coordinator"])
@pytest.mark.parametrize("what", ["rows", "answer"])
def test_a_slow_link_carries_everything_once(processes, mosquitto, what, party):
    run = slow_round(processes, mosquitto, what, party, rate=80_000, size=500_000)
    assert run.statuses == ["scored"] * 2 and run.connections == 1
    assert run.bytes < 1.3 * run.needed
    assert "no round can start" not in run.logs and "deny" not in run.later_logs


def paid_rounds(processes, url, rounds=2, *options):
    write_task(processes.folder / "data.csv", 9000)
    (processes.folder / "model.py").write_text("def predict(batch):\n    return batch['x'] % 2\n")
    write_config(
        processes.folder, TASK | {"rows": 3000, "max_rounds": rounds}, max_packet=16_384
    )  # with chunks
    connect = ("--broker", url, *options)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json", *connect)
    processes.meritnet("node", "model.py", *connect)
    watched = processes.meritnet("watch", "--json", "--start", 1, "--count", rounds, *connect).ends().records
    assert watched == coordinator.results(rounds)
    assert [result["nodes"][0]["payout"] for result in watched] == [1_000_000] * rounds
    return coordinator


def certificates(processes, name="etc"):
    need("openssl")
    processes.start(ROOT / "deploy/mosquitto/setup.sh", name, "certificates", "127.0.0.1").ends()
    folder = processes.folder / name
    return f"certfile {folder}/broker/server.crt\nkeyfile {folder}/broker/server.key\nallow_anonymous true"


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_rounds_over_websockets(processes, scheme):
    port, tls = free_port(), scheme == "wss"
    listener = f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n"
    Mosquitto(processes, listener + (certificates(processes) if tls else "allow_anonymous true")).start()
    paid_rounds(processes, f"{scheme}://127.0.0.1:{port}/mqtt", 2, *["--ca-file", "etc/ca.crt"] * tls)


@pytest.mark.parametrize(
    ("setting", "said"),
    [("retain_available false", "hangs up on retained messages"), ("max_qos 0", "only QoS 0")],
)
def test_rounds_go_on_where_a_broker_lacks_a_feature(processes, setting, said):
    broker = Mosquitto(processes, f"allow_anonymous true\n{setting}").start()
    coordinator = paid_rounds(processes, broker.url, 3).says(said)
    assert coordinator.err.count("connected to") <= 3


def test_a_broker_that_keeps_hanging_up_is_tried_less_often_and_the_packet_is_named(processes):
    broker = Mosquitto(processes, "allow_anonymous true\nmax_packet_size 50000").start()
    write_task(processes.folder / "data.csv")
    write_config(processes.folder, TASK, broker=broker.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml").says(
        "keeps hanging up, last after a publish of 12"
    )
    assert "does not pass packets" in coordinator.err
    # With no back-off there would be ten more connections by the time that another program has started.
    processes.meritnet("id").ends()
    assert coordinator.err.count("connected to") <= 6


def test_a_full_broker_and_one_that_wants_tls_are_told_apart(processes):
    full = Mosquitto(processes).start()
    processes.meritnet("watch", "--broker", full.url).says("connected to")
    open_files = len(os.listdir(f"/proc/{full.process.popen.pid}/fd"))  # noqa: PTH208
    resource.prlimit(full.process.popen.pid, resource.RLIMIT_NOFILE, (open_files, open_files))
    assert "mqtts" not in processes.meritnet("watch", "--broker", full.url).says("may be full").err
    secure = Mosquitto(processes, certificates(processes)).start()
    assert (
        "full" not in processes.meritnet("watch", "--broker", secure.url).says("must start with mqtts://").err
    )


def test_a_bad_certificate_on_one_address_of_two_is_not_fatal(processes):
    brokers = [Mosquitto(processes, certificates(processes, name)).start() for name in ("bad", "etc")]
    bad, good = (f"mqtts://127.0.0.1:{broker.port}" for broker in brokers)
    watch = processes.meritnet("watch", "--broker", f"{bad},{good}", "--ca-file", "etc/ca.crt")
    assert f"certificate of {bad} is not trusted" in watch.says(f"connected to {good}").err


def test_a_refused_client_certificate_comes_with_the_tls_librarys_reason(processes):
    certificates(processes, "other")
    settings = f"{certificates(processes)}\ncafile {processes.folder}/etc/ca.crt\nrequire_certificate true"
    watch = (
        "watch",
        "--broker",
        f"mqtts://127.0.0.1:{Mosquitto(processes, settings).start().port}",
        "--ca-file",
        "etc/ca.crt",
    )
    theirs = ("--cert-file", "other/broker/server.crt", "--key-file")
    assert "certificate required" in processes.refuses(*watch)
    assert "alert" in processes.refuses(*watch, *theirs, "other/broker/server.key")
    assert "key values mismatch" in processes.refuses(*watch, *theirs, "etc/broker/server.key")


async def test_filters_go_eight_at_a_time_and_retained_records_come_after_the_link_is_up(processes):
    mosquitto = Mosquitto(processes, "allow_anonymous true\nlog_type all").start()
    topics, broker = [f"t/{n}" for n in range(17)], Broker.parse(f"{mosquitto.url}?client_id_prefix=acme-")
    async with Connection(broker, ["x"]) as connection:
        await received(connection, 1)
        connection.send([Packet(topic, b"kept", retain=True) for topic in topics])
        await connection.flush()
    async with Connection(broker, topics) as connection:
        assert await received(connection, 18) == [Link.UP, *(Packet(topic, b"kept") for topic in topics)]
    assert mosquitto.process.err.count("Received SUBSCRIBE from acme-") == 1 + 3


async def test_a_publish_rate_is_not_passed(mosquitto):
    async with Connection(Broker.parse(f"{mosquitto.url}?publish_rate=100"), ["t"]) as connection:
        await received(connection, 1)
        started = time.monotonic()
        connection.send([Packet("t", str(number).encode()) for number in range(101)])
        await received(connection, 101)
        assert time.monotonic() - started >= 1  # a lower bound, which no slow machine can break
