"""The tasks and models of the fixtures in v2/. It imports nothing of meritnet, so every version can use it."""

import hashlib
import zlib
from datetime import UTC, datetime

import numpy as np

# No setting keeps answers for over ten years, so the rounds are dated too late to be pruned or timed out.
START = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
ROWS, ROUNDS = 40, 7
ASKED = 100_000 + np.arange(96).reshape(3, 32)  # the `x` of a customer's three requests
ERRORS = {"careful": 0.1, "copy": 0.1, "other": 0.15, "third": 0.2}

TASKS = {
    "classification": {"label": "y"},
    "regression": {"label": "z"},
    "probability": {"label": "y", "kind": "probability"},
    "quantiles": {"label": "z", "kind": "quantiles"},
    "text": {"label": "words", "kind": "text"},
    "multilabel": {"label": ["y", "y3"], "kind": "multilabel"},
    "multi_regression": {"label": ["z", "z2"]},
    "multi_quantiles": {"label": ["z", "z2"], "kind": "quantiles"},
    "contribution": {"label": "z", "pay_for": "contribution"},
    "own_loss": {"label": "z", "loss": "costs.py:cost"},
    "peers": {"label": None, "classes": [0, 1]},
    "work": {"label": "some", "id": "id", "consensus_file": "answers.csv"},
    "forecast": {"label": "z", "id": "id", "kind": "regression", "time": "day", "baseline": "naive"},
    "customers": {"label": "y", "customers": "customers.csv"},
}
# What the task "later" becomes, once it has checks in its pool.
LATER = {
    "customers": None,
    "data": "bare.csv",
    "drop": [],
    "labels_file": "later.csv",
    "interval": 0,
    "max_rounds": 9,
}
COLUMNS = ["id", "day", "naive", "y", "y3", "z", "z2", "words", "some"]
LOSS = "def cost(labels, answers):\n    return abs(labels - answers) * (1 + (answers < labels))\n"


def tasks(rounds, table=TASKS, **changes):
    """All of them on one table, of which each may see only `x`."""
    common = {"data": "data.csv", "rows": ROWS, "interval": 0, "deadline": 60, "min_nodes": len(ERRORS)}

    def task(name, keys):
        named = np.hstack([keys.get(key) for key in ("label", "id", "time", "baseline")])
        dropped = [column for column in COLUMNS if column not in named]
        return common | {"name": name, "drop": dropped, "max_rounds": rounds} | keys | changes.get(name, {})

    return [task(name, keys) for name, keys in table.items()]


def tasks_with_customers(**changes):
    """Those of write_requests.py."""
    table = {
        name: keys for name, keys in TASKS.items() if name not in ("peers", "work", "forecast", "customers")
    }
    table |= {"baseline": {"label": "z", "baseline": "naive"}, "one_check": {"label": "y"}}
    table |= {"later": {"label": "y", "id": "id"}}
    served = {"customers": "anyone", "interval": "1d"}
    return tasks(None, {name: keys | served for name, keys in table.items()}, **changes)


def row(x):
    y, z = x % 2, x % 17 + 0.5
    labels = [y, int(x % 3 == 0), z, 1000 * (x % 13) + 0.5, f"word{x % 97} and word{x % 89}"]
    return [x, f"r{x}", x // 4, z + x % 7 - 3.25, *labels, y if x % 5 else ""]


def secret(name):
    return hashlib.sha256(name.encode()).digest()


def model(name):
    """Its errors follow from the row, and `copy` has those of `careful`."""
    seed, error = zlib.crc32(name.replace("copy", "careful").encode()), ERRORS[name]

    def predict(batch):
        x = batch["x"]
        draws = np.array([np.random.default_rng([seed, one]).random(2) for one in x.tolist()])
        wrong, noise = draws[:, 0] < error, 20 * error * (draws - 0.5)
        numbers = np.column_stack([x % 17 + 0.5 + noise[:, 0], 1000 * (x % 13 + noise[:, 1])])
        spread = np.array([-1, 0, 1])
        return {
            "classification": x % 2 ^ wrong,
            "regression": numbers[:, 0],
            "probability": np.abs(x % 2 - 3 * error * draws[:, 0]),
            "quantiles": numbers[:, :1] + spread,
            "text": [f"word{one % 97} and word{one % 89}" for one in (x + wrong * seed % 50).tolist()],
            "multilabel": np.column_stack([x % 2 ^ wrong, x % 3 == 0]),
            "multi_regression": numbers,
            "multi_quantiles": numbers[..., None] + spread * [[1], [1000]],
        }[batch.kind]

    return predict
