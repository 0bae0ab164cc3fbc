import json

import numpy as np
import pytest

from meritnet.protocol import merge_weights
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.signing import sign_record

KEYS = [Identity(bytes([number]) * 32) for number in range(3)]
STAKES = dict(zip((key.id for key in KEYS), (5, 3, 2), strict=True))
NOW, OLD = "2027-01-05T10:00:00Z", "2027-01-05T08:00:00Z"


def record(key, weights, settled_at=NOW, sequence=1):
    return sign_record(
        key,
        {
            "version": 1,
            "network": "default",
            "coordinator": key.id,
            "sequence": sequence,
            "settled_at": settled_at,
            "weights": weights,
        },
    )


ROWS = [
    record(KEYS[0], {"a": 0.6, "b": 0.4}),
    record(KEYS[1], {"a": 0.5, "b": 0.5}),
    record(KEYS[2], {"c": 1}),
]


def test_the_worked_example():
    merged = merge_weights(ROWS, STAKES, NOW)
    assert merged["weights"] == pytest.approx({"a": 5 / 9, "b": 4 / 9, "c": 0})
    assert [merged["trust"][key.id] for key in KEYS] == pytest.approx([0.9, 0.9, 0])
    assert (merged["sequences"], merged["as_of"]) == (dict.fromkeys(STAKES, 1), NOW)


def test_order_and_older_records_change_nothing():
    newer = record(KEYS[1], {"a": 0.3, "b": 0.1}, sequence=2)
    first = merge_weights([*ROWS, newer], STAKES, NOW)
    assert json.dumps(first) == json.dumps(
        merge_weights([newer, ROWS[2], ROWS[0]], dict(reversed(STAKES.items())), NOW)
    )


@pytest.mark.parametrize(
    "second",
    [
        record(KEYS[1], {"a": 0.5}, OLD),
        record(KEYS[1], {"a": 0.5}, "2099-01-01T00:00:00Z"),
        record(KEYS[1], {"a": 0.9, "b": 0.9}),
        record(KEYS[1], {"a": -1}),
        record(KEYS[1], {"a": "1"}),
        ROWS[1] | {"weights": {"a": 1}},
    ],
    ids=["quiet", "from the future", "over 1", "negative", "text", "forged"],
)
def test_the_stake_of_a_quiet_or_unusable_coordinator_goes_to_nobody(second):
    merged = merge_weights([ROWS[0], second], STAKES, NOW)
    assert merged["weights"] == {} and "only 50% of the stake" in merged["reason"]


def test_exactly_kappa_is_enough():
    assert merge_weights(ROWS[:1], {KEYS[0].id: 0.51, KEYS[1].id: 0.49}, NOW)["weights"] == pytest.approx(
        {"a": 0.6, "b": 0.4}
    )


@pytest.mark.parametrize("number", [np.float64, np.float32, np.int64])
def test_stakes_and_settings_may_come_from_numpy(number):
    stakes = {party: number(stake) for party, stake in STAKES.items()}
    merged = merge_weights(ROWS, stakes, NOW, kappa=np.float64(0.51), max_age=number(3600))
    assert merged == merge_weights(ROWS, STAKES, NOW)
