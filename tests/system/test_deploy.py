"""The files in deploy/, with only their ports and paths changed."""

import os
import re
import resource
import shutil
import socket
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from meritnet.coordinator.broker.local import free_port
from meritnet.coordinator.broker.supervisor import allow_many_connections
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.limits import MAX_NODES, MAX_PACKET_BYTES
from tests.support.data import MEMBERS, TASK, by_name, write_config, write_csv, write_task
from tests.support.deployment import DEPLOY, MODELS, OTHER_ID, Secured, adapt, set_up
from tests.support.postgres import USER, Postgres
from tests.support.processes import MERITNET, ROOT, Mosquitto, need, wait_for


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_task(tmp_path / "data.csv")
    (tmp_path / "model.py").write_text(MODELS)


@pytest.fixture
def secured(processes):
    return Secured(processes)


def test_a_round_is_paid_over_tls_and_acls(secured, tmp_path):
    # No round starts until an echo of this size has passed the broker.
    write_config(tmp_path, TASK | {"max_rounds": 1}, max_packet=MAX_PACKET_BYTES)
    coordinator = secured.meritnet("coordinator", "coordinator", "meritnet.toml", "--json")
    node = secured.meritnet("node", "node", "model.py:perfect", "--rounds", 1)
    watch = secured.meritnet("reader", "watch", "--json", "--count", 1, "--coordinator", secured.id)
    [result] = watch.ends().records
    assert [result] == coordinator.results(1)
    assert [(line["status"], line["payout"]) for line in result["nodes"]] == [("scored", 1_000_000)]
    assert "payout" in node.ends().err


@pytest.mark.long
def test_a_node_s_account_gives_the_rows_only_to_a_member(secured, tmp_path):
    write_csv(
        tmp_path / "data.csv", ["x", "note", "y", "z"], [(x, f"secret {x}", x % 2, 0) for x in range(500)]
    )
    write_csv(tmp_path / "members.csv", ["id"], [[Identity.load(tmp_path / "member.key").id]])
    stranger = Identity.load(tmp_path / "stranger.key")
    write_config(tmp_path, TASK | {"max_rounds": 1, "min_nodes": 0, "deadline": 600}, **MEMBERS)
    tap = secured.client("mosquitto_sub", "node", "-F", "%t %x", "-t", "meritnet/#")
    coordinator = secured.meritnet("coordinator", "coordinator", "meritnet.toml", "--json")
    tap.says("/status")

    def save(*key):
        return secured.meritnet("node", "tasks", "--save", "rows", *key)

    assert "only members can read the rows of t: give your node's key" in save().ends(1).err
    assert f"add its id, {stranger.id}" in save("--key", "stranger.key").ends(1).err
    assert "there is no key in missing.key" in save("--key", "missing.key").ends(2).err
    assert not (tmp_path / "rows").exists()
    save("--key", "member.key").ends()
    assert (tmp_path / "rows/t-1.csv").read_text().count("secret") == 100
    secured.meritnet("node", "node", "model.py:perfect", "--key", "member.key", "--rounds", 1).ends()
    assert coordinator.results(1)[0]["nodes"][0]["payout"] == 1_000_000
    heard = tap.says("/results/").out
    assert b"announcement".hex() in heard and b"secret".hex() not in heard


def test_a_wrong_password_and_an_untrusted_certificate_are_named(secured, processes, tmp_path):
    wrong = secured.url("node").replace("@", "0@")
    err = secured.meritnet("node", "node", "model.py:perfect", MERITNET_BROKER=wrong).ends(2).err
    assert "refused the user name or password of 'node'" in err and urlsplit(wrong).password not in err

    set_up(processes, tmp_path / "stranger", "certificates", "127.0.0.1")
    err = secured.meritnet("reader", "watch", MERITNET_CA_FILE="stranger/ca.crt").ends(2).err
    assert "is not trusted" in err and "--ca-file" in err


def test_each_account_has_only_the_topics_of_its_role(secured):
    c = secured.id
    records, status = {f"results/{c}/t", f"weights/{c}"}, f"down/{c}/status"
    rows, pages = {f"down/{c}/task/t", f"down/{c}/node/n"}, {f"down/{c}/reader/r"}
    from_nodes, from_readers = {f"up/{c}/node", "up/any/node"}, {f"up/{c}/reader", "up/any/reader"}
    topics = records | {status} | rows | pages | from_nodes | from_readers

    def writable(account):
        return {topic for topic in topics if secured.may_write(account, topic)}

    assert writable("coordinator") == records | rows | pages | {status, f"up/{c}/node"}
    assert writable("other") == set()
    assert writable("node") == from_nodes
    assert writable("reader") == from_readers
    assert secured.readable("coordinator", f"weights/{c}") == records | from_nodes | from_readers
    assert secured.readable("other", "up/any/node") == {"up/any/node", "up/any/reader"}
    assert secured.readable("node", status) == records | {status} | rows
    assert secured.readable("reader", status) == records | {status} | pages


def test_setup_keeps_secrets_private_and_overwrites_nothing(processes, tmp_path):
    folder = tmp_path / "etc"

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    assert "certificates first" in set_up(processes, folder, "node", "n", status=2).err
    set_up(processes, folder, "certificates", "localhost", "127.0.0.1")
    set_up(processes, folder, "node", "n")
    before = contents()
    assert [path.name for path in before if stat.S_IMODE(path.stat().st_mode) != 0o600] == ["ca.crt"]
    for arguments, cause in [
        (("certificates", "localhost"), "exists already"),
        (("reader", "n"), "exists already"),
        (("node", "two words"), "a name has only"),
        (("coordinator", "c", "+"), "no coordinator's id"),
        (("coordinator", "c"), "usage"),
    ]:
        assert cause in set_up(processes, folder, *arguments, status=2).err
    assert contents() == before


@pytest.mark.parametrize("name", ["meritnet-coordinator.service", "meritnet-node.service"])
def test_systemd_accepts_the_unit(processes, tmp_path, name):
    unit = adapt(DEPLOY / "systemd" / name, tmp_path / name, {"/opt/meritnet/bin/meritnet": MERITNET})
    # A misspelt setting is only a warning.
    assert name not in processes.start(need("systemd-analyze"), "verify", unit).ends().err
    assert "\nRestartPreventExitStatus=2\n" in unit.read_text()


def test_systemd_adds_the_ledgers_url_to_the_coordinator(processes, tmp_path):
    name = "meritnet-coordinator.service"
    unit = adapt(DEPLOY / "systemd" / name, tmp_path / name, {"/opt/meritnet/bin/meritnet": MERITNET})
    (tmp_path / f"{name}.d").mkdir()
    shutil.copy(DEPLOY / "systemd/postgres-ledger.conf", tmp_path / f"{name}.d")
    out = processes.start(need("systemd-analyze"), "verify", unit, SYSTEMD_LOG_LEVEL="debug").ends().out
    assert re.findall(r"EnvironmentFile: /etc/meritnet/(\S+)", out) == [
        "accounts/coordinator.env",
        "ledger.env",
    ]


@pytest.mark.long
@pytest.mark.parametrize("unit", ["meritnet-coordinator.service", "meritnet-node.service"])
def test_libpq_uses_tls_with_the_home_that_the_unit_gives_it(processes, tmp_path, unit):
    """systemd cannot run here, so /home is made by hand as systemd.exec(5) describes it."""
    setting = re.search(r"^ProtectHome=(.*)", (DEPLOY / "systemd" / unit).read_text(), re.MULTILINE)[1]
    modes = {"yes": 0o000, "tmpfs": 0o555}
    # Root could enter any folder.
    unprivileged = [need("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if USER else []
    query = "print(psycopg.connect(sys.argv[1]).pgconn.ssl_in_use)"

    def connect(protection, url):
        (home := tmp_path / protection).mkdir(modes[protection], exist_ok=True)
        command = [*unprivileged, sys.executable, "-c", f"import psycopg, sys; {query}", url]
        return processes.start(*command, HOME=str(home / "meritnet"))

    set_up(processes, tmp_path / "etc", "certificates", "127.0.0.1")
    with Postgres("ssl=on ssl_cert_file=../server.crt ssl_key_file=../server.key fsync=off") as cluster:
        for name in ("server.crt", "server.key"):
            shutil.chown(shutil.copy(tmp_path / "etc/broker" / name, cluster.folder), USER or os.geteuid())
        url = cluster.create().url("postgres")
        assert connect("yes", url).ends().out == "False\n"
        assert "Permission denied" in connect("yes", f"{url}?sslmode=require").ends(1).err
        for options in ("", "?sslmode=require", f"?sslmode=verify-full&sslrootcert={tmp_path}/etc/ca.crt"):
            assert connect(setting, url + options).ends().out == "True\n"


def test_mosquitto_takes_more_than_a_thousand_clients_under_the_drop_in(processes, tmp_path):
    """systemd cannot run here, so it only reads the drop-in, and the limit in it is then set by hand."""
    (tmp_path / "mosquitto.service.d").mkdir()
    drop_in = Path(shutil.copy(DEPLOY / "systemd/mosquitto-limits.conf", tmp_path / "mosquitto.service.d"))
    (tmp_path / "mosquitto.service").write_text(f"[Service]\nExecStart={need('mosquitto')}\n")
    verified = processes.start(
        need("systemd-analyze"), "verify", "./mosquitto.service", SYSTEMD_LOG_LEVEL="debug"
    )
    limit = int(re.search(r"^LimitNOFILE=(\d+)", drop_in.read_text(), re.MULTILINE)[1])
    assert f"LimitNOFILESoft: {limit}" in verified.ends().out and limit > MAX_NODES

    allow_many_connections()
    broker = Mosquitto(processes).start()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    accepted = {}
    for files in (min(limit, hard), 1024):
        resource.prlimit(broker.process.popen.pid, resource.RLIMIT_NOFILE, (files, hard))
        with ExitStack() as stack:
            accepted[files] = sum(connects(stack, broker.port) for _ in range(1100))
    assert accepted[1024] < 1024 and max(accepted.values()) == 1100


def connects(stack, port):
    client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=20))
    with suppress(ConnectionError):
        client.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")  # CONNECT, with a clean session
        return client.recv(4) == b"\x20\x02\x00\x00"
    return False


def test_compose_accepts_the_file_and_the_coordinator_its_task(processes, tmp_path):
    folder = tmp_path / "deploy/docker"
    shutil.copytree(DEPLOY / "docker", folder, ignore=shutil.ignore_patterns("secrets"))
    set_up(processes, folder / "secrets", "certificates", "broker")
    set_up(processes, folder / "secrets", "coordinator", "coordinator", OTHER_ID)
    set_up(processes, folder / "secrets", "node", "node")
    out = processes.start(need("docker-compose"), "-f", "compose.yaml", "config", cwd=folder).ends().out
    assert re.findall(r"MERITNET_BROKER: mqtts://(\w+):\w+@broker:8883", out) == ["coordinator", "node"]

    (folder / "secrets/database.env").write_text("POSTGRES_PASSWORD=p\n")
    (folder / "secrets/ledger.env").write_text("MERITNET_LEDGER=postgresql://meritnet:p@database/meritnet\n")
    files = "compose.yaml:compose.standby.yaml"
    out = processes.start(need("docker-compose"), "config", cwd=folder, COMPOSE_FILE=files).ends().out
    assert out.count("MERITNET_LEDGER") == out.count("mqtts://coordinator") == 2
    assert re.findall(r"(\w+):/var/lib/meritnet", out) == ["coordinator", "node", "standby"]
    # For the broker, the database and three parties. Docker's own restart brings back no container of on-failure.
    assert re.findall(r"restart: (\S+)", out) == ["unless-stopped"] * 5

    shutil.copy(ROOT / "examples/quickstart/churn.csv", tmp_path)
    adapt(folder / "meritnet.toml", tmp_path / "meritnet.toml", {"/var/lib/meritnet": tmp_path})
    check = processes.meritnet(
        "coordinator", "meritnet.toml", "--check", "--broker", "mqtts://broker.invalid"
    )
    assert "churn" in check.ends().out


def start_cluster(processes, folder):
    """Three NATS servers, by their MQTT ports."""
    ports = set()
    while len(ports) < 9:
        ports.add(free_port())
    routes, servers = [ports.pop() for _ in range(3)], {}
    for number, route in enumerate(routes):
        port = ports.pop()
        changes = {f"nats{n}.example.org:6222": f"127.0.0.1:{other}" for n, other in enumerate(routes, 1)} | {
            "127.0.0.1:4222": f"127.0.0.1:{ports.pop()}",
            "0.0.0.0:8883": f"127.0.0.1:{port}",
            "0.0.0.0:6222": f"127.0.0.1:{route}",
            "/var/lib/nats": folder / f"store{number}",
            "/etc/meritnet": folder,
        }
        settings = adapt(DEPLOY / "nats/nats.conf", folder / f"nats{number}.conf", changes)
        servers[port] = processes.start(
            need("nats-server"), "-c", settings, NATS_NAME=f"nats{number}", NATS_PASSWORD="secret"
        )
    wait_for(
        lambda: any("metadata leader" in server.err for server in servers.values()),
        lambda: [server.err for server in servers.values()],
    )
    return servers


@pytest.mark.long
def test_killing_a_nats_server_in_the_middle_of_a_round_loses_nothing(processes, tmp_path):
    set_up(processes, tmp_path / "etc", "certificates", "127.0.0.1")
    servers = start_cluster(processes, tmp_path / "etc")
    urls = ",".join(f"mqtts://meritnet:secret@127.0.0.1:{port}" for port in servers)
    connect = ("--broker", urls, "--ca-file", "etc/ca.crt")
    write_config(tmp_path, TASK | {"min_nodes": 2, "deadline": 200, "max_rounds": 2})
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json", *connect).says("connected to")
    nodes = [processes.meritnet("node", "model.py:held", "--name", name, *connect) for name in "ab"]
    watch = processes.meritnet("watch", "--json", "--start", 1, *connect)
    wait_for(lambda: len(list(tmp_path.glob("*.asked"))) == 2, lambda: coordinator.err + nodes[0].err)

    port = re.findall(r"connected to mqtts://127.0.0.1:(\d+)", coordinator.err)[-1]
    assert not coordinator.records
    servers[int(port)].kill()
    (tmp_path / "go").touch()

    coordinator.says("lost the broker")
    wait_for(lambda: len(coordinator.records) >= 2, lambda: coordinator.err, 200)
    results = coordinator.records
    assert [result["round"] for result in results] == [1, 2]
    for result in results:
        statuses = {name: line["status"] for name, line in by_name(result).items()}
        assert statuses == {"a": "scored", "b": "scored"}
    watch.results(2)
    assert watch.stop().records == results
