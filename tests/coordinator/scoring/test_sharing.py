"""Under pay for contribution, nearly equal models share."""

import numpy as np
import pytest

from meritnet.coordinator.scoring.pay.sharing import share_values
from meritnet.coordinator.scoring.stacking import Stacking
from meritnet.protocol.wire.encoding import pack, unpack
from tests.support.data import by_name
from tests.support.scoring import Series, number_rules

ROWS = 300


def series_under(version):
    return Series(number_rules(pay_for="contribution", pay_by={"r2": 1}, version=version))


def share(values, *answers):
    """Each answer gives its parts of independent causes. The label is the sum of the first two."""

    vectors = np.array([np.pad(one, (0, 20 - len(one))) for one in (*answers, [0], [1, 1])])
    stacking = Stacking(gram=vectors @ vectors.T, rows=1, answered=np.ones(len(answers)))
    return share_values(stacking, np.array(values, float))


def worse_by(error, cause=2):
    """It knows the first cause, and has this much more than the squared error of 1 that goes with that."""
    return [1] + [0] * (cause - 1) + [error**0.5]


def test_equally_good_models_earn_alike_in_every_round():
    def pay(version):
        random, series, weights = np.random.default_rng(0), series_under(version), []
        for _ in range(10):
            known = random.normal(size=ROWS)
            answers = {name: known + random.normal(0, 0.06, ROWS) for name in "abcd"}
            lines = series.play(known + random.normal(size=ROWS), answers)["nodes"]
            weights.append([line["weight"] for line in lines])
        return np.array(weights[4:])

    assert pay(3) == pytest.approx(0.25, abs=0.04)
    assert pay(2).min() == 0 and pay(2).max() > 0.5


def test_a_share_falls_evenly_from_a_half_to_nothing_as_a_model_gets_worse():
    for error in (0, 0.001, 0.015, 0.03, 0.06, 0.07, 0.2):
        knows = 1 / (1 + error)
        half = max(0, 1 - (error + error / 3) / knows / 0.1) / 2
        assert share([1, 0], [1], worse_by(error)) == pytest.approx([1 - half, half])


def test_equally_good_models_that_know_different_things_keep_their_own():
    assert share([0.7, 0.3], [1], [0, 1]) == pytest.approx([0.7, 0.3])
    # They know so little that their answers differ by only 1% of their errors.
    assert share([0.7, 0.3], [0.01, 0, 0.1], [0, 0.01, 0, 0.1]) == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize("error", [0.003, 0.01, 0.05])
def test_copies_take_no_more_of_a_shared_value(error):
    alone = share([1, 0], [1], worse_by(error))
    assert share([0.1] * 10 + [0], *[[1]] * 10, worse_by(error))[-1] == pytest.approx(alone[1], rel=1e-3)
    assert share([1] + [0] * 10, [1], *[worse_by(error)] * 10)[0] == pytest.approx(alone[0], rel=1e-3)


def test_a_crowd_of_worse_models_takes_no_more_than_their_closeness():
    shared = share([1] + [0] * 15, [1], *(worse_by(0.06, cause) for cause in range(2, 17)))
    closeness = 2 * share([1, 0], [1], worse_by(0.06))[1]
    assert shared.sum() == pytest.approx(1) and closeness / 2 < shared[1:].sum() < closeness


def test_a_worse_newcomer_does_not_pass_for_equal_by_the_past_that_it_is_given():
    random, series = np.random.default_rng(0), series_under(3)
    for number in range(16):
        known = random.normal(size=ROWS)
        late = {"new": known + random.normal(0, 0.4, ROWS)} if number > 12 else {}
        lines = by_name(series.play(known + random.normal(size=ROWS), {"old": known} | late))
    assert 0 < lines["new"]["weight"] < 0.03


def test_an_audit_enters_the_new_rules_with_what_the_earlier_release_stored():
    series, known = series_under(2), np.random.default_rng(0).normal(size=ROWS)
    series.play(known, {"a": known / 2})
    stored = unpack(series.stacking.dump(), 10)
    del stored["answered"]
    assert Stacking.load(pack(stored)).dump() == series.stacking.dump()
