import numpy as np
import pytest

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.protocol.errors import UsageError
from meritnet.tables.reader import read_table


@pytest.fixture
def load(tmp_path):
    def load(content, known=None, **keys):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / "data.csv").write_text(content)
        task = TaskConfig(name="t", data=tmp_path / "in" / "data.csv", label="Y", **keys)
        return build_dataset(task, read_table(task.data, read_options(task, known)), known)

    return load


def test_classes_ignore_letter_case(load):
    dataset = load("x,y\n1,Cat\n2,cat\n3,DOG\n4,cat\n5,\n")
    assert (dataset.kind.form.classes, dataset.labels.tolist()) == (["cat", "DOG"], [0, 0, 1, 0, -1])


def test_keys_survive_reordering_new_columns_and_corrected_labels(load):
    first = load("x,t,y\n1,a,0\n2,b,1\n2,b,1\n")
    second = load("new,T,x,y\n9,c,0.5,1\n9,b,2,0\n9,a,1,1\n9,b,2,1\n", first.fingerprint)
    assert len(set(first.keys)) == 3 and second.keys[[2, 1, 3]].tolist() == first.keys.tolist()


def test_keys_never_change_since_ledgers_hold_them(load):
    assert load("x,t,d,y\n1.5,a,2027-01-05,0\n,,,1\n").keys.tolist() == [
        10432437885700052021,
        9451143353636776879,
    ]


def test_keys_do_not_depend_on_how_the_rows_are_sliced(load, monkeypatch):
    content = "x,t,y\n" + "1,a,0\n2,b,1\n,,0\n,,1\n1,a,1\n" * 3
    whole = load(content).keys.tolist()
    monkeypatch.setattr("meritnet.coordinator.datasets.row_keys.SLICE_ROWS", 2)
    assert load(content).keys.tolist() == whole and len(set(whole)) == 15


def test_files_are_sent_without_their_names(load, tmp_path):
    (tmp_path / "in" / "cats").mkdir(parents=True)
    (tmp_path / "in" / "cats" / "1.PNG").write_bytes(b"image")
    dataset = load("clip,y\ncats\\1.PNG,a\n,b\n", files="clip")
    file, absent = dataset.take("clip", np.arange(2))
    assert (file.data, file.suffix, absent) == (b"image", ".png", None)
    assert b"cats" not in dataset.pack(np.arange(2), False)


@pytest.mark.parametrize(
    "path", ["../secret", "link", "{tmp}/secret", "gone.wav", "data.csv", "coordinator.key"]
)
def test_files_must_lie_under_the_data_folder(load, tmp_path, path):
    (tmp_path / "in").mkdir()
    for name in ("secret", "in/coordinator.key"):
        (tmp_path / name).write_text("secret")
    (tmp_path / "in" / "link").symlink_to(tmp_path / "secret")
    with pytest.raises(UsageError, match="line 2, column 'clip'"):
        load(f"clip,y\n{path.format(tmp=tmp_path)},a\n", files="clip")
