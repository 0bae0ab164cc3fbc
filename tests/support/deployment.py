"""The files in deploy/, with only their ports and paths changed."""

import os
from urllib.parse import urlsplit

from meritnet.coordinator.broker.local import free_port, is_listening
from tests.support.data import TASK, write_config
from tests.support.processes import ROOT, need, wait_for

DEPLOY = ROOT / "deploy"
OTHER_ID = "a" * 52
MODELS = """
import os, pathlib, time

def perfect(batch):
    return batch["x"] % 2

def held(batch):
    pathlib.Path(f"{os.getpid()}.asked").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return perfect(batch)
"""


def adapt(source, target, changes):
    text = source.read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    target.write_text(text)
    return target


def set_up(processes, folder, *arguments, status=0):
    need("openssl")
    need("mosquitto_passwd")
    return processes.start(DEPLOY / "mosquitto/setup.sh", folder, *arguments).ends(status)


class Secured:
    """Mosquitto with an account of each role, and one for another coordinator."""

    def __init__(self, processes, edit_acl=lambda text, _: text):
        self.processes, self.folder, self.port = processes, processes.folder / "etc", free_port()
        write_config(processes.folder, TASK | {"max_rounds": 1})
        self.id = processes.meritnet("id", "--config", "meritnet.toml").ends().out.strip()
        set_up(processes, self.folder, "certificates", "127.0.0.1")
        set_up(processes, self.folder, "coordinator", "coordinator", self.id)
        set_up(processes, self.folder, "coordinator", "other", OTHER_ID)
        set_up(processes, self.folder, "node", "node")
        set_up(processes, self.folder, "reader", "reader")
        acl = self.folder / "broker/acl"
        acl.write_text(edit_acl(acl.read_text(), self.id))
        # As root it would switch to a user that cannot read the test's folder.
        user = "user root\n" if os.geteuid() == 0 else ""
        settings = adapt(
            DEPLOY / "mosquitto/mosquitto.conf",
            processes.folder / "mosquitto.conf",
            {"listener 8883": f"{user}listener {self.port} 127.0.0.1", "/etc/meritnet": self.folder},
        )
        broker = processes.start(need("mosquitto"), "-c", settings)
        wait_for(lambda: is_listening(self.port), lambda: broker.err, 20)

    def url(self, account):
        line = (self.folder / f"accounts/{account}.env").read_text().strip()
        return line.removeprefix("MERITNET_BROKER=").replace(":8883", f":{self.port}")

    def meritnet(self, account, *arguments, **changes):
        env = {"MERITNET_BROKER": self.url(account), "MERITNET_CA_FILE": str(self.folder / "ca.crt")}
        return self.processes.meritnet(*arguments, **env | changes)

    def client(self, program, account, *arguments):
        return self.processes.start(
            need(program),
            *("-h", "127.0.0.1", "-p", self.port, "--cafile", self.folder / "ca.crt", "-q", 1),
            *("-u", account, "-P", urlsplit(self.url(account)).password, *arguments),
        )

    def may_write(self, account, topic):
        """MQTT 5 says when a message is denied. Each is retained, for `readable`."""
        topic = f"meritnet/default/{topic}"
        sent = self.client("mosquitto_pub", account, "-V", 5, "-r", "-t", topic, "-m", "x").ends()
        return "Not authorized" not in sent.err

    def readable(self, account, last):
        """The retained topics that reach an account; `last` is asked for again to mark their end."""
        last = f"meritnet/default/{last}"
        reader = self.client("mosquitto_sub", account, "-F", "%t", "-t", "meritnet/#", "-t", last)
        reader.says(last, times=2).kill()
        return {topic.removeprefix("meritnet/default/") for topic in reader.out.split()}
