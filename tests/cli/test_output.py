from meritnet.cli.output import result_table
from meritnet.protocol.records.result import Result
from tests.support.scoring import class_rules, score


def test_a_narrow_table_gives_up_metrics_and_keeps_the_pay_and_the_status():
    labels = [0, 1] * 50
    result = Result.parse(
        score(class_rules(), labels, {"n" * 64: labels, "broken": [0]}) | {"coordinator": "c"}
    )
    header, paid, broken = (line[:80] for line in result_table(result, width=80))
    assert header.split() == ["node", "accuracy", "weight", "payout"]
    assert paid.endswith("1,000,000") and "invalid" in broken
    assert result_table(result, width=200) == result_table(result)


def test_a_paid_metric_is_shown_unless_it_repeats_another():
    labels, answers = [0, 1] * 50, {"a": [0, 1] * 30 + [1] * 40}
    for rules, shown in ((class_rules(average="binary", positive=1), True), (class_rules(), False)):
        assert ("macro_f1" in result_table(Result.parse(score(rules, labels, answers)))[0]) is shown
