import pytest

from meritnet.protocol.errors import UsageError
from tests.support.data import NUMBERS, append, perfect, write_csv, write_task


def test_rows_that_the_task_may_score_are_refused(network, tmp_path):
    write_task(tmp_path / "public.csv", 100, start=1999)
    with pytest.raises(UsageError, match=r"1 row that task t may score.*line 2 is also .*line 2001"):
        network(folder=tmp_path, public_data="public.csv")


def test_rows_that_another_task_may_score_are_refused(network, tmp_path):
    write_task(tmp_path / "public.csv", 100, start=5000)
    write_task(tmp_path / "other.csv", 500, start=5050)
    with pytest.raises(UsageError, match="50 rows that task n may score"):
        network({"public_data": "public.csv"}, NUMBERS | {"data": "other.csv"}, folder=tmp_path)


def test_rows_of_a_training_file_are_refused(network, tmp_path):
    write_task(tmp_path / "public.csv", 100, start=5000)
    write_task(tmp_path / "train.csv", 500, start=5090)
    metered = {"training_file": "train.csv", "bounds": {"x": [0, 6000]}}
    with pytest.raises(UsageError, match="10 rows that task t keeps in its training_file"):
        network(folder=tmp_path, public_data="public.csv", privacy_loss=metered)


def test_public_rows_that_are_appended_to_the_data_are_never_asked(network, tmp_path, caplog):
    write_task(tmp_path / "data.csv", 100)
    write_task(tmp_path / "public.csv", 100, start=5000)
    net = network(folder=tmp_path, public_data="public.csv")
    node = net.node("a", perfect)
    append(tmp_path / "data.csv", (tmp_path / "public.csv").read_text().split("\n", 1)[1])
    net.refresh()
    assert "100 rows that task t may score" in caplog.text
    net.run_for(100)
    assert max(batch["x"].max() for batch in node.batches) < 5000


def test_equal_rows_are_normal_in_a_table_with_few_possible_values(network, tmp_path):
    for name, rows in (("data.csv", 2000), ("public.csv", 301)):
        write_csv(tmp_path / name, ["x", "y", "z"], [(x * x % 11, x % 2, 0) for x in range(rows)])
    net = network(folder=tmp_path, public_data="public.csv")
    assert net.coordinator.tasks["t"].resolved.offer(net.config.max_packet).public_data.rows == 301
