"""Tasks whose rows are files: class folders, Parquet structs, and columns of paths."""

import polars as pl
import pytest

from tests.support.data import by_name, write_csv

CLASSES = ["cat", "dog"]
FILE_TASK = {"drop": None, "rows": 20}


def content(number):
    return f"{CLASSES[number % 2]} {number}".encode()


def reads(*columns):
    return lambda batch: [
        batch[columns[row % len(columns)]][row].data[:3].decode() for row in range(len(batch))
    ]


@pytest.fixture
def pets(tmp_path):
    for number in range(60):
        path = tmp_path / "pets" / CLASSES[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content(number))
    (tmp_path / "pets" / "README.txt").write_text("Pictures of pets.")
    (tmp_path / "pets" / "cat" / ".DS_Store").write_text("x")
    return tmp_path / "pets"


def test_a_class_folder_is_a_task_whose_files_stay_used_when_they_are_renamed(network, pets):
    net = network(folder=pets.parent, data="pets", label=None, **FILE_TASK)
    node = net.node("a", reads("file"))
    assert by_name(net.run_rounds(1)[0])["a"]["metrics"]["accuracy"] == 1
    for path in list(pets.glob("*/*.jpg")):
        path.rename(path.with_stem(f"x{path.stem}"))
    net.restart()
    net.run_for(100)
    seen = [file.data for batch in node.batches for file in batch["file"]]
    assert sorted(seen) == sorted(map(content, range(60)))


def test_init_splits_a_class_folder(meritnet, pets):
    assert meritnet("init", "pets", "--holdout", 0.5).status == 0
    assert meritnet("coordinator", "meritnet.toml", "--check").status == 0
    ran = meritnet("node", "model.py", "--try", "pets-holdout.csv", "--label", "label")
    assert "accuracy 1.000" in ran.out


def test_hugging_face_structs_are_files_without_their_names(network, tmp_path):
    images = [{"bytes": content(n), "path": f"{CLASSES[n % 2]}/{n}.PNG"} for n in range(60)]
    sounds = [{"array": [0.0, 0.5], "sampling_rate": 8000}] * 60
    pl.DataFrame({"image": images, "audio": sounds, "y": CLASSES * 30}).write_parquet(tmp_path / "d.parquet")
    net = network(folder=tmp_path, data="d.parquet", **FILE_TASK)
    node = net.node("a", reads("image"))
    assert by_name(net.run_rounds(1)[0])["a"]["metrics"]["accuracy"] == 1
    batch = node.batches[0]
    assert batch["image"][0].suffix == ".png" and batch["audio"][0].data.startswith(b"RIFF")


def test_several_columns_of_files(network, pets):
    paths = [f"pets/{CLASSES[n % 2]}/{n}.jpg" for n in range(60)]
    rows = [(paths[n], paths[n - 2], CLASSES[n % 2]) for n in range(60)]
    write_csv(pets.parent / "data.csv", ["front", "back", "y"], rows)
    net = network(folder=pets.parent, files=["front", "back"], **FILE_TASK)
    net.node("a", reads("front", "back"))
    assert by_name(net.run_rounds(1)[0])["a"]["metrics"]["accuracy"] == 1
