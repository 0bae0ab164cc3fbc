"""No password is shown, and no file is overwritten."""

import asyncio
import traceback

import numpy as np
import pytest

from meritnet.coordinator import Coordinator, score
from meritnet.coordinator.config.schema import Config, TaskConfig
from meritnet.node import try_model
from meritnet.node.batch import decode_batch
from meritnet.node.saving import save_batch
from meritnet.protocol import MeritnetError
from meritnet.protocol.errors import hide_passwords
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import pack_rows
from tests.support.data import TASK, write_config, write_csv, write_task

URLS = [
    "postgresql://ann:hunter2@127.0.0.1:1/db",
    "ftp://ann:a/b@c hunter2@127.0.0.1:1/d.csv",
    "s3://ann:hunter2" + "x" * 80 + "@127.0.0.1:1/d.csv",
    "ftp://hunter2@127.0.0.1:1/d.csv",
    "ftp://127.0.0.1:1/d.csv?token=hunter2",
    "host=127.0.0.1 password=hunter2",
]


@pytest.fixture(autouse=True)
def data(tmp_path):
    write_task(tmp_path / "data.csv", 40)


@pytest.mark.parametrize("key", sorted({*Config.model_fields, *TaskConfig.model_fields} - {"ledger", "task"}))
@pytest.mark.long
def test_no_key_shows_a_password(meritnet, tmp_path, key):
    for url in URLS:
        task, settings = (TASK, {key: url}) if key in Config.model_fields else (TASK | {key: url}, {})
        ran = meritnet("coordinator", write_config(tmp_path, task, **settings), "--check")
        assert "hunter2" not in ran.out + ran.err


@pytest.mark.parametrize(
    "command",
    [
        "coordinator URL",
        "init URL --label y",
        "init data.csv --label y --out URL",
        "init data.csv --label y --loss URL",
        "init data.csv --label URL",
        "score URL data.csv --label y",
        "score data.csv URL --label y",
        "score data.csv data.csv --label y --consensus URL",
        "node URL",
        "node data.csv --try URL",
        "ask URL --task t",
        "audit URL",
        "watch URL",
        "watch --count URL",
        "URL",
    ],
)
def test_no_command_shows_a_password(meritnet, tmp_path, command):
    for url in URLS[:-1]:
        ran = meritnet(*(url if word == "URL" else word for word in command.split()))
        assert ran.status == 2 and "hunter2" not in ran.out + ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


@pytest.mark.parametrize("url", URLS)
def test_no_function_shows_a_password(url):
    for call in [
        lambda: score(url, {"a": [1]}, label="y"),
        lambda: asyncio.run(try_model(len, url)),
        lambda: asyncio.run(Coordinator(url).run(1)),
        lambda: asyncio.run(Coordinator({"task": [TASK], "members": url}).run(1)),
    ]:
        with pytest.raises(MeritnetError) as raised:
            call()
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in str(score({"y": [1.5, 2.5]}, {"a": url}, label="y"))


@pytest.mark.parametrize(
    "text", ["mqtt://[user:password@]host", "mqtt://host:1883 is run by ann@example.org", r"C:\a@b.csv"]
)
def test_other_text_is_left_alone(text):
    assert hide_passwords(text) == text


@pytest.mark.parametrize(
    "command", ["score t.csv p.csv --label y --consensus mine.csv", "ask t.csv --task t --out mine.csv"]
)
def test_no_command_overwrites_a_file(meritnet, tmp_path, command):
    write_csv(tmp_path / "t.csv", ["x", "y"], [(x, x % 2 if x else "") for x in range(99)])
    write_csv(tmp_path / "p.csv", ["y"], [[x % 2] for x in range(99)])
    (tmp_path / "mine.csv").write_text("mine")
    ran = meritnet(*command.split())
    assert ran.status == 2 and "will not overwrite mine.csv" in ran.err
    assert (tmp_path / "mine.csv").read_text() == "mine"


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_saved_rows_may_be_saved_again_until_they_are_edited(tmp_path, shape):
    content = pack_rows({"x": np.ones(shape)}, None, AnswerForm())
    batch = decode_batch(content, rows=3, task="t", kind="regression", id_prefix="row")
    path = save_batch(batch, tmp_path, "t-1")
    assert save_batch(batch, tmp_path, "t-1") == path
    path.write_text("my answers")
    with pytest.raises(MeritnetError, match="will not overwrite"):
        save_batch(batch, tmp_path, "t-1")
    assert path.read_text() == "my answers"
