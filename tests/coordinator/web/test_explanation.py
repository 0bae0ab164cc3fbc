import re

import numpy as np
import pytest

from meritnet.coordinator.web.explanation import explain
from tests.support.scoring import (
    Series,
    class_rules,
    noise_source,
    number_rules,
    private_rules,
    with_accuracy,
)

PRIVATE = private_rules(nodes=6)


def play(rules, rows, with_baseline):
    random, series, before = np.random.default_rng(0), Series(rules), {}
    for _ in range(4):
        if rules.kind == "regression":
            labels = random.normal(5000, 900, rows)
            guesses = [labels + random.normal(0, error, rows) for error in (100, 300, 500, 3000, 700)]
        else:
            labels = random.integers(0, 2, rows)
            guesses = [with_accuracy(random, labels, level) for level in (0.95, 0.8, 0.7, 0.5, 0.6)]
        answers = dict(zip("abcd", guesses, strict=False)) | {"copy": guesses[0]}
        series.play(
            labels, answers, baseline=guesses[-1] if with_baseline else None, add_noise=noise_source(rules)
        )
        for line in series.result.nodes:
            yield [step._asdict() for step in explain(series.result, line, before.get(line.id))]
            before[line.id] = line


@pytest.mark.parametrize(
    ("rules", "rows", "with_baseline", "says"),
    [
        (class_rules(), 500, False, "2 copies count once"),
        (class_rules(power=2, max_weight=0.55), 500, False, "1 other took 0.55"),
        (class_rules(stakes={"a": 1, "b": 5, "c": 2, "copy": 3}), 500, False, "stake × merit"),
        (class_rules(luck_sigmas=15), 500, False, "near chance"),
        (class_rules(skill=False, pay_by={"recall": 3, "f1": 1}), 500, False, "count as they are"),
        (PRIVATE, 5000, False, "privacy noise"),
        (number_rules(), 500, False, "kept between"),
        (number_rules(pay_by={"rmse": 1, "r2": 2}), 500, True, "error (mse)"),
        (number_rules(luck_sigmas=0.5), 1, True, "usual error"),
    ],
)
def test_a_reader_who_repeats_each_sum_gets_its_figure(rules, rows, with_baseline, says):
    steps = [step for steps in play(rules, rows, with_baseline) for step in steps]
    assert any(says in step["how"] for step in steps)
    for step in steps:
        how = re.sub(r" \([a-z][^)]*\)|^.*best of them\. ", "", step["how"])
        if step["value"] is None or how.startswith(("Nothing", "By merit")):
            continue
        arithmetic = re.match(r"[-−+×/()\d.,e ]+(?=[:.])", how)[0]
        value = eval(arithmetic.translate(str.maketrans("−×", "-*", ",")))
        value = np.clip(value, -1, 1) if "kept between" in how else value
        assert value == pytest.approx(step["value"], abs=1.1 if step["step"] == "Payout" else 0.002), step
