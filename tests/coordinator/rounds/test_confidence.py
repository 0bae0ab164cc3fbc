"""A model's confidence on its way through a round."""

import numpy as np
import pytest

from meritnet.coordinator.rounds import opening
from meritnet.coordinator.rounds.answers import read_submission
from tests.support.data import wrong_on


@pytest.mark.parametrize("has_room", [True, False])
def test_it_reaches_scoring_if_the_round_has_room_and_changes_no_score(network, monkeypatch, has_room):
    if not has_room:
        monkeypatch.setattr(opening, "ANSWER_OVERHEAD_BYTES", 900)
        monkeypatch.setattr(opening, "CONFIDENCE_BYTES", -31)
    net, model = network(), wrong_on(10)
    sure = net.node("sure", lambda batch: {"prediction": model(batch), "confidence": np.arange(len(batch))})
    net.node("silent", model)
    net.run_until(lambda: net.results)
    first, second = net.results[0]["nodes"]
    assert first["status"] == "scored" and first["metrics"] == second["metrics"]
    signed, _ = net.ledger.rounds.answer("t", 1, sure.id)
    submission = read_submission(signed, net.ledger.rounds.get("t", 1).announced)
    np.testing.assert_equal(submission.confidence, np.arange(100) if has_room else None)
