import re

import pytest

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.config.schema import Config, TaskConfig
from meritnet.coordinator.runtime.setup import load_setup
from meritnet.coordinator.tasks.samplers import make_sampler
from meritnet.coordinator.tasks.summary import summarise_task
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError
from tests.support.data import NUMBERS, TASK, write_config, write_csv, write_task
from tests.support.processes import ROOT


@pytest.fixture
def load(tmp_path):
    write_task(tmp_path / "data.csv", 1000)
    return lambda *tasks, **settings: load_setup(
        load_config(write_config(tmp_path, *tasks, **settings)), None
    )


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"dedline": 3}, "task t: unknown key `dedline`; did you mean `deadline`"),
        ({"label": None, "lable": "y"}, "did you mean `label`"),
        ({"data": None}, "the key `data` is missing"),
        ({"broker": "local"}, "it belongs above the first"),
        ({"name": "a/b"}, "letters, digits"),
        ({"rows": 0}, "`rows` must be a whole number"),
        ({"rows": "many"}, "`rows` must be a whole number"),
        ({"reward": 2**53}, "`reward` must be less than"),
        ({"reward": 1.5}, "`reward` must be a valid integer, not 1.5"),
        ({"deadline": "soon"}, "`deadline` must be seconds"),
        ({"smoothing": 0}, "`smoothing` must be greater than 0"),
        ({"smoothing": float("nan")}, "`smoothing` must be"),
        ({"reuse": "yes"}, "`reuse` must be a valid boolean"),
        ({"kind": "ranking"}, "'classification' or 'regression'"),
        ({"data": "gone.csv"}, "gone.csv: No such file"),
        ({"label": "yy"}, "no column 'yy' for the label; did you mean 'y'"),
        ({"drop": ["w"]}, "no column 'w'"),
        ({"drop": ["x", "z"]}, "no column left"),
        ({"id": "z"}, "line 19, column 'z': the id '0.5' is also on line 2"),
        ({"share_ids": True}, "share_ids needs `id`"),
        ({"classes": [1, 2]}, "line 2, column 'y': '0' is not one of the classes"),
        ({"classes": ["a", " a"]}, "different classes"),
        ({"positive": "maybe"}, "the classes are 0, 1"),
        ({"pay_by": {"mae": 1}}, "the metrics of a classification are"),
        ({"pay_by": {"precision": 1}}, "set skill = false"),
        ({"pay_by": {"accuracy": 0}}, "a weight above 0"),
        ({"pay_by": {"accuracy": -1}}, "pay_by.accuracy"),
        (NUMBERS | {"average": "macro"}, "`average` is not for the kind regression"),
    ],
)
def test_a_bad_task_gets_one_clear_message(load, task, message):
    with pytest.raises(UsageError) as caught:
        load(TASK | task)
    assert message in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no [[task]]"),
        ("[task]\nname = 't'", "double brackets"),
        ("a = ", "not valid TOML"),
        ("task = [1]", "task 1"),
    ],
)
def test_a_bad_file(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError) as caught:
        load_config(tmp_path / "c.toml")
    assert message in str(caught.value)


def test_two_tasks_cannot_share_a_name(load):
    with pytest.raises(UsageError, match="two tasks are named t"):
        load(TASK, TASK)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_notepad_with_times_as_text(tmp_path, encoding):
    path = write_config(tmp_path, TASK | {"interval": "7d", "deadline": "1.5 min"})
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    task = load_config(path).task[0]
    assert (task.interval, task.deadline, task.data) == (604_800, 90, tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("labels", "kind", "average", "pay_by"),
    [
        (["no", "Yes", "yes", "no"], "classification", "binary", ["accuracy", "macro_f1"]),
        (["cat", "dog"], "classification", "macro", ["accuracy", "macro_f1"]),
        ([0] * 9 + [1], "classification", "binary", ["macro_f1"]),
        ([*range(20)] * 3, "classification", "macro", ["accuracy", "macro_f1"]),
        ([*range(21)] * 3, "regression", None, ["mae", "r2"]),
        ([0.5, 1], "regression", None, ["mae", "r2"]),
    ],
)
def test_inferred_rules(load, tmp_path, labels, kind, average, pay_by):
    write_csv(tmp_path / "data.csv", ["x", "y"], enumerate(labels))
    rules = load(TASK | {"drop": []}).tasks["t"].rules
    assert (rules.kind, getattr(rules, "average", None), list(rules.pay_by)) == (kind, average, pay_by)


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({}, "the 1,000 fresh rows are enough for 10 rounds"),
        ({"interval": 60}, "are enough for 10 rounds, which take at least 9 min"),
        ({}, "55% accuracy, for a task score above 0.100; in round 1 it needs about 65%"),
        ({"rows": 1}, "every round is void"),
        ({"rows": 3}, "few nodes will earn"),
        ({"rows": 24}, "only part of the reward in round 1"),
        ({"rows": 8}, "under 5 rows of the class 0, 1"),
        ({"reuse": True}, "nodes can work out the labels"),
        ({"skill": False}, "guessers are paid too; `top`"),
        (NUMBERS | {"name": "t", "skill": False, "pay_by": {"l1": 1}}, "nobody is paid"),
    ],
)
def test_the_briefing(load, task, said):
    resolved = load(TASK | task).tasks["t"]
    summary = summarise_task(make_sampler(resolved, None))
    assert said in "\n".join(summary.facts + summary.warnings)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["abc", 1]], "line 2, column 'id': 'abc' is not an id"),
        ([["ID", 1], ["ID", 2]], "listed twice"),
        ([["ID", -1]], "a stake must be"),
    ],
)
def test_a_bad_members_file(load, tmp_path, rows, message):
    member = Identity().id
    write_csv(
        tmp_path / "m.csv",
        ["id", "stake"],
        [[member if name == "ID" else name, stake] for name, stake in rows],
    )
    with pytest.raises(UsageError, match=message):
        load(TASK, members="m.csv")


def test_the_manual_names_every_key():
    named = re.findall(r"`\[*(?:task\.)?(\w+)", (ROOT / "docs/configuration.md").read_text())
    assert {*Config.model_fields, *TaskConfig.model_fields} <= set(named)
