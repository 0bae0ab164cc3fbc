"""The stories in `transcripts/`: events go in, and the coordinator's messages come out.

A line that starts with `>` is an event: a method of `Story`, with its arguments. The lines under it are what the
coordinator sent meanwhile, each with its time in seconds. To write a new story, list its events, run this file with
REWRITE_TRANSCRIPTS=1, and check every line that it adds.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from meritnet.node.entry import Entry
from meritnet.protocol.transport.topics import section
from meritnet.protocol.wire import messages as m
from tests.support.data import by_name, perfect, wrong_on
from tests.support.network import message_of

MODELS = {
    "perfect": perfect,
    "good": wrong_on(10),
    "raises": lambda batch: 1 / 0,
    "short": lambda batch: perfect(batch)[1:],
    "nan": lambda batch: np.full(len(batch), np.nan),
}


class Story:
    def __init__(self, network):
        self._network, self._nodes, self._names, self.heard = network, {}, {}, []

    def task(self, **keys):
        self.net = net = self._network(**keys)
        publish = net.publish
        net.publish = lambda packets: (publish(packets), self._hear(packets))

    def join(self, name, model="perfect", delay=0):
        self._nodes[name] = node = self.net.node(name, MODELS[model], delay)
        self._names[node.id] = name

    def goodbye(self, name):
        self.net.publish(self._nodes[name].session.leave())

    def disconnect(self, name):
        self._nodes[name].disconnect()

    def reconnect(self, name):
        self._nodes[name].connect()

    def restart(self):
        self.net.restart()

    def jobs_take(self, seconds):
        self.net.job_delay = lambda job: seconds / 2

    def wait(self, seconds):
        self.net.run_for(seconds)

    def until_call(self):
        self.net.open_round()

    def until_result(self):
        self.net.run_rounds(1)

    def status(self):
        self._note("finished" if self.net.coordinator.finished else "not finished")

    def _note(self, text):
        self.heard.append(f"{self.net.now:6.1f}  {text}")

    def _hear(self, packets):
        for packet in packets:
            if section(packet.topic) == "results":
                self._note_result(json.loads(packet.payload))
            elif signed := message_of(packet):
                match message := signed.message:
                    case m.Call() if message.shared:
                        self._note(f"call to round {Entry(message).announcement.round}")
                    case m.Receipt():
                        self._note(f"receipt to {self._names[signed.to]}")
                    case m.Refusal():
                        self._note(f"refusal to {self._names[signed.to]}: {message.reason}")

    def _note_result(self, result):
        self._note(f"result of round {result['round']}")
        for name, line in sorted(by_name(result).items()):
            reason = f" ({line['reason']})" if line["reason"] else ""
            self.heard.append(f"{'':10}{name}: {line['status']}, paid {line['payout']:,}{reason}")


def parsed(word):
    try:
        return json.loads(word)
    except ValueError:
        return word


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("transcripts").iterdir()), ids=lambda path: path.stem
)
def test_transcript(network, path):
    story, told = Story(network), []
    for line in path.read_text().splitlines():
        if not line.startswith(" "):
            told.append(line)
        if line.startswith(">"):
            event, *words = line[1:].split()
            keys = {key: parsed(value) for key, value in (word.split("=") for word in words if "=" in word)}
            getattr(story, event)(*(parsed(word) for word in words if "=" not in word), **keys)
            told += story.heard
            story.heard.clear()
    if os.environ.get("REWRITE_TRANSCRIPTS"):
        path.write_text("\n".join(told) + "\n")
    assert told == path.read_text().splitlines()
