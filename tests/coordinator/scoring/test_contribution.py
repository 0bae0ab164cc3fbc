"""`pay_for = "contribution"`."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from meritnet.coordinator.rounds.publisher import line_message
from meritnet.coordinator.scoring.stacking import Stacking
from meritnet.coordinator.web.explanation import explain
from meritnet.node.report import describe_line
from tests.support import joint_fields
from tests.support.data import TASK, by_name, write_config, write_csv, write_task
from tests.support.scoring import Series, number_rules, settle_answers

RULES = number_rules(pay_for="contribution", pay_by={"r2": 1})


@pytest.fixture(scope="module")
def field():
    return joint_fields.Field("Friedman 1", 0, 15 * joint_fields.ROWS, count=12)


def known_parts(random, rows=500):
    """`echo` is a good model that knows nothing which `big` does not."""
    big, small = random.normal(0, 2, rows), random.normal(0, 1.5, rows)
    return big + small, {"big": big, "small": small, "echo": big + random.normal(0, 0.6, rows)}


def test_it_follows_its_definition_through_an_absence_and_an_arrival():
    random, series, names = np.random.default_rng(0), Series(RULES), ["big", "small", "echo"]
    gram, weights, attendance = np.zeros((4, 4)), np.zeros(3), np.zeros(3)
    for present in ([0, 2], [0, 1, 2], [1, 2], [0, 1, 2]):
        labels, answers = known_parts(random)
        lines = by_name(series.play(labels, {names[place]: answers[names[place]] for place in present}))
        z = np.array([*answers.values(), labels]) - labels.mean()
        stand_in = (
            np.average(z[present], axis=0) if not weights[present].any() else weights[present] @ z[present]
        )
        z[[place for place in range(3) if place not in present]] = stand_in
        gram = gram * 2000 / 2500 + z @ z.T
        factor = np.linalg.cholesky(gram[np.ix_(present, present)])
        weights[:] = 0
        weights[present] = lsq_linear(
            factor.T, np.linalg.solve(factor, gram[present, 3]), (0, np.inf), "bvls"
        ).x
        attendance = 0.8 * attendance + 0.2 * np.isin(range(3), present)
        expected = (3 * attendance**2 - 2 * attendance**3) * weights * gram[:3, 3] / gram[3, 3]
        for place in present:
            assert lines[names[place]]["contribution"] == pytest.approx(expected[place], abs=1e-5)
            assert lines[names[place]]["weight"] == pytest.approx(expected[place] / expected.sum(), abs=1e-4)


def test_a_good_model_that_adds_little_is_told_why():
    random, series = np.random.default_rng(0), Series(RULES)
    for _ in range(8):
        lines = by_name(series.play(*known_parts(random)))
    assert lines["echo"]["task_score"] > lines["small"]["task_score"]
    assert lines["small"]["weight"] > 0.3 > 0.03 > lines["echo"]["weight"]
    reason = "to the joint answer, since other nodes already give what it knows; its errors are most like those of big"
    echo = next(line for line in series.result.nodes if line.name == "echo")
    assert reason in describe_line(line_message(series.result, echo.to_record()))
    assert reason in " ".join(step.how for step in explain(series.result, echo, None))
    small = explain(series.result, next(line for line in series.result.nodes if line.name == "small"), None)
    assert "its contribution, over the sum" in small[-2].how and lines["small"]["reason"] is None


def test_a_newcomer_is_told_that_its_pay_will_rise():
    random, series = np.random.default_rng(0), Series(RULES)
    for number in range(9):
        labels, answers = known_parts(random)
        lines = by_name(
            series.play(labels, {name: answers[name] for name in ["big", "small"][: 1 + (number > 6)]})
        )
    assert "it is new or was lately absent" in lines["small"]["reason"]


def test_a_copy_shares_its_original_s_pay_and_cannot_destroy_it():
    def pay(with_copy):
        random, series = np.random.default_rng(0), Series(RULES)
        for _ in range(5):
            labels, answers = known_parts(random)
            lines = by_name(series.play(labels, answers | ({"copy": answers["small"]} if with_copy else {})))
        return {name: line["weight"] for name, line in lines.items()}

    alone, copied = pay(False), pay(True)
    assert copied["small"] == copied["copy"] == pytest.approx(alone["small"] / 2, rel=1e-4)


@pytest.mark.long
def test_ten_keys_gain_little(field):
    gains = joint_fields.gains_of_ten_keys(field)
    assert (
        gains["exact"] < 1.01
        and gains["noisy"] < 1.25
        and gains["a pair"] < 1.15
        and gains["retrained"] < 3.6
    )


def test_guessers_earn_nothing(field):
    assert joint_fields.share_of_guessers(field) < 0.01


def test_blocks_of_rows_give_the_same_sums(monkeypatch):
    labels, answers = known_parts(np.random.default_rng(0))
    whole = settle_answers(RULES, labels, answers).stacking
    monkeypatch.setattr("meritnet.coordinator.scoring.stacking.MOST_VALUES", 333)
    in_blocks = Stacking.load(settle_answers(RULES, labels, answers).stacking.dump())
    assert in_blocks.gram == pytest.approx(whole.gram) and in_blocks.nodes == whole.nodes


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"kind": "text"}, "does not suit the kind text"),
        ({"kind": "quantiles"}, "does not suit the kind quantiles"),
        ({"kind": "multilabel"}, "does not suit the kind multilabel"),
        ({"baseline": "z"}, "repeating the baseline"),
        ({"loss": "costs.py:cost"}, "not by that loss"),
        ({"skill": False}, "guessers"),
        ({"label": None, "classes": [0, 1]}, "nothing shows"),
        ({"classes": [0, 1], "private_scores": {"epsilon": 1.0}}, "would reveal"),
        ({"privacy_loss": {"training_rows": 10}}, "privacy losses"),
    ],
)
def test_it_is_refused_where_it_is_not_defined(meritnet, tmp_path, keys, reason):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, TASK | {"pay_for": "contribution"} | keys)
    ran = meritnet("coordinator", "meritnet.toml", "--check")
    assert ran.status == 2 and reason in ran.err and "contribution" in ran.err


def test_score_pays_for_it_too(meritnet, tmp_path):
    labels, answers = known_parts(np.random.default_rng(0))
    for name, values in {"truth": labels, **answers}.items():
        write_csv(tmp_path / f"{name}.csv", ["y"], values[:, None].tolist())
    files = ["truth.csv", "big.csv", "small.csv", "echo.csv"]
    ran = meritnet("score", *files, "--label", "y", "--pay-for", "contribution", "--json")
    by_pay = sorted(ran.record["nodes"], key=lambda line: -line["payout"])
    assert [line["name"] for line in by_pay] == ["big", "small", "echo"]
    assert ran.record["rules"]["pay_for"] == "contribution"
