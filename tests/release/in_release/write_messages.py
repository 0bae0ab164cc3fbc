"""One signed message of every type, and the payloads that travel inside messages.

make_fixtures.py runs this on the release, so the imports are the release's and must not follow a renaming.
"""

import json
from pathlib import Path

import numpy as np

from meritnet.protocol import messages as m
from meritnet.protocol.columns import File, pack_rows
from meritnet.protocol.encoding import digest, pack, unpack
from meritnet.protocol.envelope import ANY, wrap
from meritnet.protocol.identity import Identity, seal

NETWORK = "pinned"
KEYS = {"coordinator": "coordinator/state/coordinator.key", "node": "home/keys/careful.key"}
coordinator, node = (Identity.load(Path(path)) for path in KEYS.values())

COLUMNS = {
    "whole": np.array([1, -2, 2**40]),
    "small": np.array([0, 7, 255], np.uint8),
    "real": np.array([0.5, np.nan, -1e300]),
    "flag": np.array([True, False, True]),
    "maybe": np.array([True, None, False], object),
    "text": np.array(["grün", None, ""], object),
    "when": np.array(["2024-02-29T12:30:00.000001", "NaT", "1960-01-01"], "M8[us]"),
    "tensor": np.arange(12, dtype=np.float32).reshape(3, 2, 2),
    "clip": np.array([File(b"RIFF", ".wav"), None, File(b"\0\xff", ".png")], object),
}
rows = pack_rows(COLUMNS, ["a", "b", "007"], ["no", 1, 2.5, False])
announcement = {
    "network": NETWORK,
    "coordinator": coordinator.id,
    "task": "t",
    "round": 7,
    "kind": "classification",
    "rows": 3,
    "rows_hash": digest(rows),
    "rules_hash": digest(b"rules"),
    "commitment": digest(b"secret"),
    "max_answer": 8288,
}
reading = {"values": [12.0, -0.75], "epsilon": 0.5, "delta": 1e-6}
offer = {
    "name": "t",
    "description": "Who leaves?",
    "kind": "classification",
    "columns": [{"name": "tensor", "type": "float32", "shape": [2, 2]}],
    "classes": ["no", 1, 2.5, False],
    "rows": 3,
    "interval": 60.0,
    "deadline": 30.0,
    "reward": 1_000_000,
    "pay_by": {"accuracy": 0.25, "macro_f1": 0.75},
    "share_ids": True,
    "members_only": True,
    "private_scores": {"epsilon": 1.0, "delta": 1e-6, "nodes": 50.0},
    "privacy_loss": {"epsilon_weight": 0.01, "max_epsilon": 10.0},
    "training": {"rows": 200, "bounds": {"age": [20.0, 80.0]}, "categories": {"group": ["a", "b"]}},
}
PAYLOADS = {
    "announcement": (m.Announcement, announcement),
    "reading": (m.Reading, reading),
    "catalogue": (m.Catalogue, {"tasks": [offer]}),
}
packed = {name: pack(kind.parse(fields).fields()) for name, (kind, fields) in PAYLOADS.items()}

about, announced = {"task": "t", "round": 7}, digest(packed["announcement"])
run, nonce = b"\1" * 8, bytes(range(16))
answer = about | {
    "announcement": announced,
    "nonce": nonce,
    "name": "Zoë",
    "predictions": {"name": "p", "type": "text", "shape": [2], "data": b"\1", "values": ["no", None]}
    | {"files": [b"\2", None]},
    "failure": {"status": "invalid", "reason": "too few"},
    "epsilon": 2.0,
    "delta": 1e-6,
}
signed_answer = wrap(node, NETWORK, coordinator.id, m.Answer.parse(answer))
sealed = seal(coordinator.id, signed_answer)
query = {
    "task": "t",
    "kind": "histogram",
    "columns": ["age", "group"],
    "bins": 4,
    "where": {"group": "a", "floor": 2, "share": 0.5, "new": True},
    "epsilon": 0.5,
    "delta": 1e-6,
}
line = {
    "status": "scored",
    "reason": "a duplicate",
    "metrics": {"accuracy": 0.9, "precision": None},
    "epsilon_loss": 0.02,
    "delta_loss": 0.0,
    "task_score": -0.125,
    "weight": 0.5,
    "payout": 500_000,
    "round_score": 0.8,  # a line keeps the fields that a node does not know
}
FROM_NODE = {
    "who": {},
    "hello": {"nonce": nonce, "count": 3, "name": "Zoë", "tasks": ["t", "n"], "greet": True},
    "peek": {"task": "t"},
    "fetch": {"resource": "rows/t/7", "chunks": [0, 2, 300], "shared": True},
    "answer": answer,
    "submit": about | {"hash": digest(sealed), "size": len(sealed), "sealed": sealed},
    "ask": about,
    "query": query,
}
BROADCAST = {
    "status": {
        "run": run,
        "nonce": nonce,
        "beat": 5.0,
        "uptime": 61.5,
        "started_at_sequence": 4,
        "sequence": 9,
    }
    | {"tasks": {"t": {"kind": "classification", "round": 7, "open": True, "ended": "no fresh rows"}}},
    "echo": {"run": run, "number": 70_000, "padding": bytes(5)},
    "call": {"announcement": packed["announcement"], "remaining": 29.5, "max_packet": 122_880}
    | {"shared": True, "close_early": False, "rows": rows},
}
TO_NODE = {
    "welcome": {"run": run, "refusal": "not a member"},
    "chunk": {
        "resource": "tasks",
        "hash": digest(b"all"),
        "size": 2051,
        "stride": 1024,
        "index": 2,
        "data": b"end",
    },
    "receipt": about | {"announcement": announced, "answer": digest(signed_answer)},
    "refusal": about | {"hash": digest(sealed), "reason": "too late"},
    "line": about | {"sequence": 9, "waiting": True, "void": "equal labels", "line": line},
    "reply": {"query": query, "sealed": seal(node.id, packed["reading"]), "refusal": "over the cap"},
}

messages = {}
for tag, kind in m.MESSAGE_TYPES.items():
    fields = (FROM_NODE | BROADCAST | TO_NODE)[tag]
    assert fields.keys() == kind.model_fields.keys(), tag
    role, sender = ("node", node) if tag in FROM_NODE else ("coordinator", coordinator)
    bound, to = ANY if tag == "who" else coordinator.id, node.id if tag in TO_NODE else None
    signed = wrap(sender, NETWORK, bound, kind.parse(fields), to)
    messages[tag] = {"key": KEYS[role], "network": NETWORK, "coordinator": bound, "to": to}
    messages[tag] |= {"fields": fields, "signed": signed}

payloads = {name: {"fields": fields, "packed": packed[name]} for name, (_, fields) in PAYLOADS.items()}
plain = COLUMNS | {"clip": np.array([file and file.data + file.suffix.encode() for file in COLUMNS["clip"]])}
values = {name: [column.dtype.name, repr(column.tolist())] for name, column in plain.items()}
payloads["rows"] = {"fields": unpack(rows), "packed": rows, "values": values}
for name, content in {"messages.json": messages, "payloads.json": payloads}.items():
    Path(name).write_text(json.dumps(content, indent=1, default=lambda raw: {"hex": raw.hex()}) + "\n")
