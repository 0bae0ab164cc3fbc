"""The operator's own loss."""

import pytest

from meritnet.protocol.errors import UsageError
from tests.support.data import TASK, by_name, perfect, write_config, write_csv, wrong_on

COST = "def cost(labels, answers):\n    return (labels != answers) * (1 + 9 * (labels == 1))\n"
# It passes the trial at the start, in which answers are perfect or constant.
FRAGILE = COST.replace("    return", "    if 0 < (labels != answers).mean() < 0.3:\n        {}\n    return")
WITH_LOSS = TASK | {"loss": "costs.py:cost"}


@pytest.fixture
def start(network, tmp_path):
    def start(source):
        (tmp_path / "costs.py").write_text(source)
        write_config(tmp_path, WITH_LOSS)
        net = network(WITH_LOSS, folder=tmp_path)
        net.node("a", wrong_on(25), delay=1)
        return net

    return start


def test_it_gets_the_classes_by_name_and_is_measured_against_the_best_constant(meritnet, tmp_path):
    write_csv(tmp_path / "truth.csv", ["y"], [["fraud"]] * 2 + [["ok"]] * 8)
    write_csv(tmp_path / "p.csv", ["y"], [["fraud"]] * 4 + [["ok"]] * 6)
    (tmp_path / "costs.py").write_text(COST.replace("== 1", "== 'fraud'"))
    result = meritnet(
        "score", "truth.csv", "p.csv", "--label", "y", "--loss", "costs.py:cost", "--json"
    ).record
    assert result["nodes"][0]["metrics"]["loss"] == 0.2 and result["baseline"]["loss"]["error"] == 0.8
    assert result["nodes"][0]["round_score"] == 0.75


def test_an_audit_runs_it_only_when_it_is_given(start, meritnet, tmp_path):
    start(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{COST}").run_rounds(2)
    meritnet("export", "meritnet.toml", "b.zip")
    (tmp_path / "ran").unlink()
    assert (
        "not checked: the operator's loss" in meritnet("audit", "b.zip").out
        and not (tmp_path / "ran").exists()
    )
    (tmp_path / "copy.py").write_bytes((tmp_path / "costs.py").read_bytes().replace(b"\n", b"\r\n"))
    full = meritnet("audit", "b.zip", "--loss", "copy.py:cost")
    assert full.status == 0 and "loss" not in full.out
    (tmp_path / "other.py").write_text(COST.replace("9", "8"))
    other = meritnet("audit", "b.zip", "--loss", "other.py:cost")
    assert other.status == 1 and "no --loss that was given" in other.err


def test_an_edit_and_a_restart_do_not_change_the_loss_of_an_open_round(start, tmp_path):
    net = start(COST)
    committed = net.open_round().rules.loss
    (tmp_path / "costs.py").write_text(COST.replace("9", "0"))
    net.restart()
    first, second = net.run_rounds(2)
    assert first["loss"] == committed != second["loss"]
    assert first["nodes"][0]["metrics"]["loss"] > second["nodes"][0]["metrics"]["loss"]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        "1 / 0",
        "raise SystemExit",
        "return [1]",
        "return labels * float('nan')",
        "return -labels",
        "return 'x'",
    ],
)
@pytest.mark.long
def test_a_round_waits_until_a_failing_loss_is_mended(start, meritnet, tmp_path, caplog, fault, restarts):
    net = start(FRAGILE.format(fault))
    (tmp_path / "old.py").write_text(FRAGILE.format(fault))
    net.run_for(200)
    assert not net.results and net.coordinator.tasks["t"].schedule.latest == 1
    assert "Round 1 keeps its answers, and waits until the loss is mended" in caplog.text
    (tmp_path / "costs.py").write_text(COST)
    net.restart() if restarts else net.refresh()
    [result] = net.run_rounds(1)
    assert result["round"] == 1 and by_name(result)["a"]["payout"] > 0
    meritnet("export", "meritnet.toml", "b.zip")
    assert "replaced after the answers were in" in meritnet("audit", "b.zip", "--loss", "costs.py:cost").out
    both = meritnet("audit", "b.zip", "--loss", "costs.py:cost", "--loss", "old.py:cost")
    assert both.status == 0 and "replaced" not in both.out


@pytest.mark.parametrize(
    ("source", "said"),
    [("def cost(:", "SyntaxError"), ("", "has no function cost"), ("def cost(a, b): return 1", "shape")],
)
def test_a_loss_that_cannot_work_uses_no_rows(start, source, said):
    with pytest.raises(UsageError, match=said):
        start(source)


def test_a_broken_edit_is_passed_over(start, tmp_path, caplog):
    net = start(COST)
    net.node("b", perfect)
    (tmp_path / "costs.py").write_text("def cost(:")
    net.refresh()
    assert "SyntaxError" in caplog.text and net.run_rounds(2)[1]["unallocated"] == 0
