"""Real processes and brokers, on loopback and free ports."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from meritnet.coordinator.broker.local import free_port, is_listening

ROOT = Path(__file__).parents[2]
MERITNET = str(Path(sys.executable).with_name("meritnet"))


def need(program):
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def wait_for(condition, what=lambda: "", seconds=90):
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, f"waited in vain: {what()}"
        time.sleep(0.02)
    return value


class Process:
    def __init__(self, command, cwd, logs, env):
        self._out, self._err = logs.with_suffix(".out"), logs.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=os.environ | env,
            )

    @property
    def out(self):
        return self._out.read_text(errors="replace")

    @property
    def err(self):
        return self._err.read_text(errors="replace")

    @property
    def records(self):
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    def results(self, count):
        wait_for(
            lambda: len(self.records) >= count or self.popen.poll() is not None, lambda: self.err[-3000:]
        )
        assert len(self.records) >= count, self.err[-3000:]
        return self.records[:count]

    def says(self, text, times=1):
        def said():
            ended = self.popen.poll() is not None
            found = (self.out + self.err).count(text) >= times
            assert found or not ended, f"it ended without saying {text!r}:\n{self.out}{self.err}"
            return found

        wait_for(said, lambda: f"{text!r} in:\n{self.out[-2000:]}{self.err[-3000:]}")
        return self

    def ends(self, status=0, seconds=90):
        wait_for(lambda: self.popen.poll() is not None, lambda: self.err[-3000:], seconds)
        assert self.popen.returncode == status, self.out[-2000:] + self.err[-3000:]
        return self

    def stop(self):
        self.popen.terminate()
        return self.ends()

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self._logs = folder.with_name(folder.name + "-logs")
        self._logs.mkdir(exist_ok=True)
        self._numbers = itertools.count()
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()

    def start(self, *command, cwd=None, **env):
        self._started.append(Process(command, cwd or self.folder, self._logs / str(next(self._numbers)), env))
        return self._started[-1]

    def meritnet(self, *arguments, **options):
        return self.start(MERITNET, *arguments, **options)

    def refuses(self, *arguments, status=2):
        """The command's one-line error."""
        err = self.meritnet(*arguments).ends(status).err
        assert "Traceback" not in err
        return err.splitlines()[-1]


class Mosquitto:
    def __init__(self, processes, settings="allow_anonymous true"):
        self._processes = processes
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._settings = processes.folder / f"mosquitto-{self.port}.conf"
        # As root it would switch to a user that cannot read the test's folder.
        user = "user root\n" if os.geteuid() == 0 else ""
        self._settings.write_text(f"{user}listener {self.port} 127.0.0.1\nset_tcp_nodelay true\n{settings}\n")

    def start(self):
        self.process = self._processes.start(need("mosquitto"), "-c", self._settings)
        wait_for(lambda: is_listening(self.port), lambda: self.process.err)
        return self
