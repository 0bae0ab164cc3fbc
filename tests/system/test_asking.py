"""`meritnet ask`, `ask()` and `meritnet serve`, against real processes."""

import csv
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import ANY

import pandas
import polars
import pytest

from meritnet.coordinator.audit.statement import used
from meritnet.coordinator.ledger.location import locate
from meritnet.protocol import MeritnetError, ask, send_feedback
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import TASK, write_config, write_csv
from tests.support.processes import ROOT, Mosquitto, Processes, need, wait_for

MODEL = """
import os, time
import numpy as np
def predict(batch):
    while os.path.exists("hold"):
        open("held", "w").close()
        time.sleep(0.02)
    assert -1 not in batch["x"]
    odd = batch["x"] % 2
    assert batch["day"].dtype == "M8[us]" and batch["size"].dtype == float and batch["zip"][0].startswith("0")
    chances = np.column_stack([0.1 + 0.8 * odd, 0.9 - 0.8 * odd])
    return chances if batch.task == "p" else np.where(odd, "=odd", "even")
"""
HEADER = ["x", "day", "size", "zip"]
ROW = {"x": 7, "day": "2030-01-31", "size": None, "zip": "0123"}
SURE = pytest.approx(1, abs=0.2)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("asking")
    cells = (
        (x, f"{13 + x % 15}/01/2030", "" if x % 9 else x, f"0{x % 7}", "=odd" if x % 2 else "even")
        for x in range(3000)
    )
    write_csv(folder / "data.csv", [*HEADER, "y"], cells)
    (folder / "model.py").write_text(MODEL)
    task = TASK | {"drop": [], "customers": "anyone", "interval": "1d", "deadline": 60}
    with Processes(folder) as processes:
        url = Mosquitto(processes).start().url
        write_csv(
            folder / "customers.csv", ["id", "feedback"], [[Identity.load(folder / "trusted.key").id, True]]
        )
        others = {"name": "p", "kind": "probability"}, {"name": "f", "customers": "customers.csv"}
        write_config(folder, task, *(task | one for one in others), broker=url)
        coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
        processes.meritnet("node", "model.py", "--key", "node.key", "--broker", url)
        coordinator.results(3)
        yield SimpleNamespace(folder=folder, url=url, coordinator=coordinator)


def start_server(processes, served, *arguments, **env):
    server = processes.meritnet("serve", "--broker", served.url, *arguments, **env).says("answering at")
    return re.search(r"answering at (\S+)", server.err)[1]


def curl(url, body, *headers, kind="application/json"):
    options = [part for header in (f"Content-Type: {kind}", *headers) for part in ("-H", header)]
    text = body if isinstance(body, str) else json.dumps(body)
    command = [
        need("curl"),
        "-s",
        "--noproxy",
        "*",
        "-w",
        "%{http_code}",
        "--data-binary",
        text,
        *options,
        url,
    ]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(out[-3:]), json.loads(out[:-3])


@contextmanager
def holding(served):
    """The node's model waits. Gives a function that says whether a job has reached it."""
    (served.folder / "held").unlink(missing_ok=True)
    (served.folder / "hold").touch()
    try:
        yield (served.folder / "held").exists
    finally:
        (served.folder / "hold").unlink()


def billed(served, key):
    with locate(str(served.folder / "state")).read() as ledger:
        return sum(one.rows for one in used(ledger, None, None) if one.id == Identity.load(key).id)


def test_ask_prints_a_line_a_row_and_a_run_that_was_cut_short_is_counted_once(served, processes, tmp_path):
    write_csv(
        tmp_path / "rows.csv", ["name", *HEADER], [(f"00{x}", x, "31/01/2030", "", "07") for x in range(200)]
    )
    command = ("ask", "rows.csv", "--task", "t", "--id", "name", "--key", "c.key", "--broker", served.url)
    with holding(served) as is_held:
        killed = processes.meritnet(*command)
        wait_for(is_held)
        killed.kill()
        assert "run the command again" in processes.refuses(*command, "--timeout", "1s", status=1)
    lines = [line.rsplit(",", 3) for line in processes.meritnet(*command).ends().out.splitlines()]
    assert lines[0][1:] == ["confidence", "cost", "answer_id"] and len({line[3] for line in lines}) == 201
    assert all(0.5 < float(line[1]) <= 1 and line[2] == "0" for line in lines[1:])
    assert [line[0] for line in lines] == [
        "id,answer,agreement",
        *(f"00{x},{chr(39) + '=odd' if x % 2 else 'even'},1.0" for x in range(200)),
    ]
    assert billed(served, tmp_path / "c.key") == 200
    processes.meritnet(*command, "--json", "--out", "again.jsonl").ends()
    assert json.loads((tmp_path / "again.jsonl").read_text().splitlines()[1])["answer"] == "=odd"
    assert billed(served, tmp_path / "c.key") == 400


def test_ask_names_the_place_of_a_wrong_value_and_a_wrong_task(served, processes, tmp_path):
    write_csv(tmp_path / "rows.csv", HEADER, [(1, "2030-01-31", 1, "01"), (1.5, "2030-01-31", 1, "01")])
    ask_task = partial(processes.refuses, "ask", "rows.csv", "--broker", served.url, "--task")
    assert "rows.csv, line 3, column 'x': '1.5' is not a whole number" in ask_task("t")
    assert "there is no task q; this network has f, p, t" in ask_task("q")


async def test_a_row_that_lacks_a_value_fails_alone_and_is_not_billed(served, processes, tmp_path):
    rows = [(1, "2030-01-31", 1, " "), (2, "2030-01-31", "", "01"), ("", "2030-01-31", 1, "01")]
    write_csv(tmp_path / "rows.csv", HEADER, rows)
    command = ("ask", "rows.csv", "--task", "t", "--key", "c.key", "--broker", served.url)
    asked = processes.meritnet(*command).ends()
    assert [line.split(",")[:2] for line in asked.out.splitlines()[1:]] == [
        ["1", ""],
        ["2", "even"],
        ["3", ""],
    ]
    assert re.search("rows.csv, line 2, column 'zip': the value is missing.* 2 rows", asked.err)
    columns = {name: [value] * 3 for name, value in ROW.items()} | {"x": [None, 2, 3]}
    answers = await ask(columns, task="t", broker=served.url, key=tmp_path / "c.key")
    assert [(one["id"], one["answer"]) for one in answers] == [(1, None), (2, "even"), (3, "=odd")]
    assert billed(served, tmp_path / "c.key") == 3


async def test_ask_from_python_takes_any_frame(served, tmp_path):
    columns = {name: [value] * 2 for name, value in ROW.items()} | {"x": [1, 2], "secret": ["a", "b"]}
    options = {
        "task": "p",
        "broker": served.url,
        "key": tmp_path / "c.key",
        "request_id": "one",
        "id": "secret",
    }
    dated = pandas.DataFrame(columns).astype({"day": "datetime64[ns]", "size": "Int64"})
    for frame in (columns, dated, polars.DataFrame(columns)):
        first, second = await ask(frame, **options)
        assert first == {
            "id": "a",
            "answer": "=odd",
            "agreement": 1,
            "=odd": pytest.approx(1, abs=0.11),
            "even": pytest.approx(0, abs=0.11),
            "confidence": SURE,
            "cost": 0,
            "answer_id": ANY,
        }
        assert second["answer"] == "even"
    assert billed(served, tmp_path / "c.key") == 2
    with pytest.raises(MeritnetError, match="lack the column zip"):
        await ask(dated.drop(columns="zip"), **options)


def test_serve_answers_curl_in_each_of_mlflow_s_forms(served, processes, tmp_path):
    url = start_server(processes, served, "--task", "t", "--listen", ":0", "--key", "c.key")
    assert url.startswith("http://127.0.0.1:")
    answer, values = (
        (
            200,
            {
                "predictions": ["=odd"],
                "agreement": [1],
                "confidence": [SURE],
                "cost": [0],
                "answer_id": [ANY],
            },
        ),
        list(ROW.values()),
    )
    for body in (
        {"dataframe_split": {"columns": HEADER, "data": [values]}},
        {"dataframe_records": [ROW]},
        {"instances": [values]},
        {"inputs": {name: [value] for name, value in ROW.items()}},
    ):
        assert curl(url, body, "Idempotency-Key: 1") == answer
    assert curl(url, "x,day,size,zip\n7,2030-01-31,,0123\n", kind="text/csv") == answer
    assert billed(served, tmp_path / "c.key") == 2
    for body in ("{", [], {"inputs": 3}, {"instances": [[1]]}, {"dataframe_records": [ROW | {"x": "seven"}]}):
        assert curl(url, body)[0] == 400
    assert curl(url, {"instances": [values]}, "Host: other.example")[0] == 403
    assert curl(url, {"instances": [values]}, kind="text/plain")[0] == 415


def test_a_row_that_no_node_answers_is_null_and_not_billed(served, processes, tmp_path):
    url = start_server(processes, served, "--task", "t", "--listen", ":0", "--key", "c.key")
    reply = {"predictions": [None, "=odd"], "agreement": [None, 1], "confidence": [None, SURE]}
    reply |= {"cost": [None, 0], "answer_id": [None, ANY]}
    assert curl(url, {"instances": [ROW | {"x": -1}, ROW]}) == (200, reply)
    assert billed(served, tmp_path / "c.key") == 1


def test_a_call_that_serve_cuts_off_as_it_stops_is_not_billed(served, processes, tmp_path):
    server = processes.meritnet(
        "serve", "--broker", served.url, "--task", "t", "--listen", ":0", "--key", "c.key"
    )
    url = re.search(r"answering at (\S+)", server.says("answering at").err)[1]
    assert curl(url, {"instances": [ROW] * 100})[0] == 200
    with ThreadPoolExecutor() as threads, holding(served) as is_held:
        call = threads.submit(curl, url, {"instances": [ROW]})
        wait_for(is_held)
        server.popen.terminate()
        assert call.exception() or call.result()[0] != 200
    assert "may bill" not in server.ends().err
    assert billed(served, tmp_path / "c.key") == 100


def test_serve_needs_a_token_beyond_loopback_and_suits_the_mlflow_adapter(served, processes, tmp_path):
    assert "MERITNET_SERVE_TOKEN" in processes.refuses(
        "serve", "--task", "t", "--listen", "0.0.0.0:0", "--broker", served.url
    )
    url = start_server(processes, served, "--task", "p", "--listen", ":0", MERITNET_SERVE_TOKEN="secret")
    assert [
        curl(url, {"instances": [ROW]}, f"Authorization: Bearer {token}")[0] for token in ("wrong", "secret")
    ] == [401, 200]
    (tmp_path / "some.csv").write_text(
        "".join((served.folder / "data.csv").read_text().splitlines(True)[:30])
    )
    trial = ("node", url, "--try", "some.csv", "--label", "y", "--kind", "probability")
    assert "auc 1.000" in processes.meritnet(*trial, MERITNET_MODEL_TOKEN="secret").ends().out


async def test_labels_go_back_by_file_by_http_and_from_python(served, processes, tmp_path):
    options = {"task": "f", "broker": served.url, "key": served.folder / "trusted.key"}
    flags = [part for name, value in options.items() for part in (f"--{name}", str(value))]
    answers = await ask({name: [value] * 1204 for name, value in ROW.items()}, **options)
    *ids, by_json, by_csv, by_python = (one["answer_id"] for one in answers)
    labels = [*((one, "=odd") for one in ids[1:]), (ids[0], "odd"), (ids[1], "even"), ("7", "even")]
    write_csv(tmp_path / "labels.csv", ["answer_id", "label"], labels)
    assert processes.meritnet("feedback", "labels.csv", *flags).ends().out.splitlines() == [
        "labels.csv, line 1202: bad_label: the label is not one of the classes =odd, even",
        "labels.csv, line 1203: repeated: this answer has a label already, and the first one stays",
        "labels.csv, line 1204: unknown: this is not an answer_id, as `ask` and `serve` give them",
        "1,200 of 1,203 labels accepted; 1 bad_label; 1 repeated; 1 unknown",
    ]
    url = start_server(
        processes, served, "--listen", ":0", *flags[:2], *flags[4:], MERITNET_SERVE_TOKEN="secret"
    )
    post = partial(curl, url.replace("invocations", "feedback"))
    accepted, token = (
        (200, {"accepted": 1, "outcome": ["accepted"], "reason": [None]}),
        "Authorization: Bearer secret",
    )
    assert post(body := {"answer_id": [by_json], "label": ["even"]})[0] == 401
    assert post(body, token) == post(f"answer_id,label\n{by_csv},even\n", token, kind="text/csv") == accepted
    assert post({"label": ["even"]}, token)[0] == 400
    rows = [{"answer_id": one, "label": "even"} for one in (by_python, by_json)]
    assert [one["outcome"] for one in await send_feedback(rows, **options)] == ["accepted", "repeated"]
    with pytest.raises(MeritnetError, match="takes no feedback from this key"):
        await send_feedback(rows, **options | {"key": tmp_path / "other.key"})
    with locate(str(served.folder / "state")).read() as ledger:
        assert ledger.routes.quality("f", "feedback", "")[""] == (1203, 3)


@pytest.mark.long
def test_the_example_s_joint_answer_beats_its_nodes(example, processes, mosquitto, tmp_path):
    coordinator, folder = example("customers"), tmp_path / "customers"
    coordinator.results(1)
    commands = re.search(
        r"```sh\n(meritnet ask .*?)```", (ROOT / "examples/README.md").read_text(), re.DOTALL
    )[1]
    for line in commands.splitlines():
        out = processes.meritnet(*shlex.split(line)[1:], cwd=folder, MERITNET_BROKER=mosquitto.url).ends().out
    [usage] = csv.DictReader(out.splitlines())
    assert (usage["task"], usage["rows"], usage["credited"]) == ("strength", "100", "0")
    header, *answers = (folder / "answers.csv").read_text().split()
    assert (header, len(answers)) == ("id,answer,agreement,lower,upper,cost,answer_id", 100)
    result = coordinator.results(3)[2]
    assert result["ensemble"]["metrics"]["mse"] < 0.95 * min(
        line["metrics"]["mse"] for line in result["nodes"]
    )
