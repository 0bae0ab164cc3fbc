import tomllib

import numpy as np
import pytest

from tests.support.data import write_csv


def write_people(path, count=400):
    random = np.random.default_rng(0)
    rows = []
    for number in range(count):
        size, town = random.normal(), random.choice(["old town", "new town", "", "NA"])
        label = "Yes" if size + (town == "old town") + random.normal(0, 0.3) > 0.3 else "no"
        flag = random.choice(["true", "false", ""])
        rows.append(
            (
                f"0{number}",
                "" if number % 50 == 0 else size,
                town,
                flag,
                f"2027-01-{number % 28 + 1:02}",
                label,
                f"was {label}",
            )
        )
    return write_csv(path, ["ID", "size", "town", "flag", "day", "y", "outcome"], rows)


def test_from_a_file_to_a_model_that_scores(meritnet, tmp_path):
    write_people(tmp_path / "my people.csv")
    ran = meritnet("init", "my people.csv", "--label", "Y", "--holdout", 0.5, "--out", "run/m.toml")
    assert "400 rows, 7 columns" in ran.out and "enough for 1 round" in ran.out
    assert ran.out.count("gives the label away") == 1 and "'outcome' gives" in ran.out
    assert ran.out.splitlines()[-3:] == [
        "  meritnet coordinator run/m.toml",
        "  meritnet node run/model.py:predict",
        "  meritnet watch",
    ]
    assert tomllib.loads((tmp_path / "run/m.toml").read_text())["task"][0]["id"] == "ID"
    assert "enough for 1 round" in meritnet("coordinator", "run/m.toml", "--check").out
    trial = meritnet("node", "run/model.py", "--try", "run/my-people-holdout.csv", "--label", "y")
    assert float(trial.out.split("accuracy ")[1].split(",")[0]) > 0.8


def test_it_overwrites_nothing(meritnet, tmp_path):
    write_people(tmp_path / "p.csv")
    (tmp_path / "model.py").write_text("mine")
    ran = meritnet("init", "p.csv", "--label", "y", "--holdout", 0.5)
    assert ran.status == 2 and "will not overwrite model.py" in ran.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.py", "p.csv"]


@pytest.mark.parametrize(
    ("labels", "asks"),
    [
        (range(3, 9), True),
        (range(1, 31), True),
        (range(1, 201), True),
        (range(3), False),
        (range(0, 900, 7), False),
    ],
)
def test_a_close_call_asks_for_the_kind(meritnet, tmp_path, labels, asks):
    write_csv(tmp_path / "d.csv", ["x", "y"], enumerate(list(labels) * 20))
    ran = meritnet("init", "d.csv", "--label", "y")
    assert (ran.status, "--kind" in ran.err) == (2 * asks, asks)


def test_rounds_of_large_tensors_are_sized_by_their_bytes(meritnet, tmp_path):
    np.savez_compressed(tmp_path / "d.npz", image=np.zeros((200, 600, 600), np.uint8), y=np.arange(200) % 2)
    assert meritnet("init", "d.npz", "--label", "y").status == 0
    task = tomllib.loads((tmp_path / "meritnet.toml").read_text())["task"][0]
    assert task["rows"] < 100 and task["deadline"] > 60


@pytest.mark.parametrize("form", ["tensors", "files"])
def test_the_starter_model_takes_tensors_and_files(meritnet, tmp_path, form):
    labels = np.arange(60) % 2
    if form == "tensors":
        np.savez(
            tmp_path / "d.npz",
            image=np.random.default_rng(0).random((60, 2, 2)) + labels[:, None, None],
            y=labels,
        )
    else:
        for row, label in enumerate(labels):
            (tmp_path / f"{row}.bin").write_bytes(bytes(range(label * 100, label * 100 + 100)))
        write_csv(
            tmp_path / "d.csv", ["clip", "y"], [(f"{row}.bin", label) for row, label in enumerate(labels)]
        )
    suffix = "npz" if form == "tensors" else "csv"
    assert meritnet("init", f"d.{suffix}", "--label", "y", "--holdout", 0.5).status == 0
    assert (
        "round score 1.000"
        in meritnet("node", "model.py", "--try", f"d-holdout.{suffix}", "--label", "y").out
    )


@pytest.mark.parametrize("kind", ["classification", "probability", "multilabel"])
@pytest.mark.parametrize("second, is_named", [("Cafe\u0301", True), ("Caf\u00e9", False), ("cafe", False)])
def test_labels_that_only_look_alike_are_named(meritnet, tmp_path, kind, second, is_named):
    write_csv(tmp_path / "d.csv", ["x", "y"], enumerate(["caf\u00e9", second, "tea"] * 100))
    ran = meritnet("init", "d.csv", "--label", "y", "--kind", kind)
    assert ran.status == 0 and ("differ in their Unicode characters" in ran.out) == is_named
