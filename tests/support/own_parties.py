"""A node and a customer that follow docs/protocol.md, and use nothing of meritnet."""

import base64
import hashlib
import os
import queue
import struct
import time
from collections import defaultdict, deque

import msgpack
from nacl.public import Box, SealedBox
from nacl.signing import SigningKey, VerifyKey
from paho.mqtt.client import CallbackAPIVersion, Client

CONTEXT = b"meritnet/1/message\n"
NUMBERS = {"int8": "b", "int16": "h", "int32": "i", "int64": "q", "float64": "d"}


def key_of(party):
    return VerifyKey(base64.b32decode(party.upper() + "===="))


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Party:
    """It trusts the first coordinator that it hears."""

    def __init__(self, port, role, *topics):
        self.key, self.role = SigningKey.generate(), role
        self.id = base64.b32encode(bytes(self.key.verify_key)).decode().rstrip("=").lower()
        self.coordinator, self.status, self.offsets = "any", None, deque(maxlen=16)
        self.pieces, self.inbox = defaultdict(dict), queue.Queue()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _, __, message: self.inbox.put(message.payload)
        self.client.connect("127.0.0.1", port)
        topics = ["status", f"{role}/{self.id}", *topics]
        self.client.subscribe([(f"meritnet/default/down/+/{topic}", 1) for topic in topics])
        self.client.loop_start()
        self.send(type="who")

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def now(self):
        return time.monotonic() + max(self.offsets)

    def envelope(self, **body):
        body = msgpack.packb(body | {"network": "default", "coordinator": self.coordinator})
        signature = self.key.sign(CONTEXT + body).signature
        return msgpack.packb({"version": 1, "sender": self.id, "body": body, "signature": signature})

    def send(self, **body):
        self.client.publish(f"meritnet/default/up/{self.coordinator}/{self.role}", self.envelope(**body), 1)

    def box(self):
        return Box(self.key.to_curve25519_private_key(), key_of(self.coordinator).to_curve25519_public_key())

    def parcels(self, max_packet, **message):
        content, stride = bytes(self.box().encrypt(msgpack.packb(message), os.urandom(24))), max_packet - 1024
        pieces = [content[start : start + stride] for start in range(0, len(content), stride)]
        whole = {"type": "parcel", "id": content[:16], "count": len(pieces)}
        return [whole | {"index": index, "data": piece} for index, piece in enumerate(pieces)]

    def receive(self):
        """The next message, which may be a private one. Its type is None if nothing has come."""
        try:
            payload = self.inbox.get(timeout=0.1)
        except queue.Empty:
            payload = b""
        if not payload:
            return {"type": None}
        envelope = msgpack.unpackb(payload)
        key_of(envelope["sender"]).verify(CONTEXT + envelope["body"], envelope["signature"])
        body = msgpack.unpackb(envelope["body"])
        assert envelope["sender"] == body["coordinator"] and self.coordinator in ("any", body["coordinator"])
        assert body["network"] == "default" and body.get("to", self.id) == self.id
        if body["type"] == "status":
            if self.status and self.status["run"] != body["run"]:
                self.offsets.clear()
            self.offsets.append(body["uptime"] - time.monotonic())
            self.coordinator, self.status = body["coordinator"], body
        if not self.status:
            return {"type": None}
        if body["type"] == "parcel":
            (pieces := self.pieces[body["id"]])[body["index"]] = body["data"]
            if len(pieces) == body["count"]:
                content = b"".join(piece for _, piece in sorted(self.pieces.pop(body["id"]).items()))
                return msgpack.unpackb(self.box().decrypt(content[24:], content[:24]))
        return body


class Node(Party):
    """It tells odd from even in the column `x`, and leaves a negative number unanswered."""

    def __init__(self, port):
        super().__init__(port, "node", "task/+")
        self.hellos, self.welcomed, self.answers = 0, None, {}

    def predict(self, rows):
        (x,) = (column for column in msgpack.unpackb(rows)["columns"] if column["name"] == "x")
        numbers = struct.unpack(f"<{x['shape'][0]}{NUMBERS[x['type']]}", x["data"])
        values = [None if number < 0 else "odd" if number % 2 else "even" for number in numbers]
        return {"type": "text", "shape": [len(values)], "values": values}

    def step(self):
        message = self.receive()
        match message["type"]:
            case "status":
                self.hellos += 1
                hello = {"nonce": message["nonce"], "count": self.hellos, "name": "own", "capacity": 1}
                self.send(
                    type="hello", tasks=list(message["tasks"]), greet=self.welcomed != message["run"], **hello
                )
            case "welcome":
                self.welcomed = message["run"]
            case "call":
                announced = msgpack.unpackb(message["announcement"])
                assert sha256(message["rows"]) == announced["rows_hash"]
                about = {"task": announced["task"], "round": announced["round"]}
                answer = self.envelope(
                    type="answer",
                    announcement=sha256(message["announcement"]),
                    nonce=os.urandom(16),
                    name="own",
                    predictions=self.predict(message["rows"]),
                    **about,
                )
                sealed = SealedBox(key_of(self.coordinator).to_curve25519_public_key()).encrypt(answer)
                self.send(type="submit", hash=sha256(sealed), size=len(sealed), sealed=sealed, **about)
            case "job" if message["run"] == self.status["run"] and self.now() < message["expires"]:
                if (job := message["id"]) not in self.answers:
                    answer = {"type": "job_answer", "id": job, "predictions": self.predict(message["rows"])}
                    self.answers[job] = self.parcels(message["max_packet"], **answer)
                for parcel in self.answers[job]:
                    self.send(**parcel)


class Customer(Party):
    def __init__(self, port, task):
        super().__init__(port, "reader")
        self.task = task
        self.wait_for("status")
        self.send(type="fetch", resource="tasks", chunks=[0])
        tasks = msgpack.unpackb(self.wait_for("chunk")["data"])["tasks"]
        (self.offer,) = (entry["requests"] for entry in tasks if entry["name"] == task)

    def wait_for(self, kind, again=list):
        give_up_at, send_at, pause = time.monotonic() + 60, 0, 1
        while time.monotonic() < give_up_at:
            if time.monotonic() >= send_at:
                send_at, pause = time.monotonic() + pause, min(2 * pause, 8)
                again()
            if (message := self.receive())["type"] == kind:
                return message
        raise TimeoutError(kind)

    def exchange(self, **keys):
        most = self.offer["max_packet"]
        parcels = self.parcels(most, type="requests", task=self.task, run=self.status["run"], **keys)
        return self.wait_for("replies", lambda: [self.send(**parcel) for parcel in parcels])

    def ask(self, x):
        """The reply to a request."""
        (wanted,) = self.offer["columns"]
        data = struct.pack(f"<{len(x)}{NUMBERS[wanted['type']]}", *x)
        column = {"name": wanted["name"], "type": wanted["type"], "shape": [len(x)], "data": data}
        request = {
            "id": os.urandom(16).hex(),
            "attempt": os.urandom(8),
            "rows": len(x),
            "expires": self.now() + 60,
        }
        while True:
            for reply in self.exchange(requests=[request], columns=[column])["replies"]:
                if reply["attempt"] == request["attempt"]:
                    return reply
