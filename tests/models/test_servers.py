"""Real model servers, each joined to a running network."""

import json
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from meritnet.coordinator.broker.local import free_port
from tests.support.data import write_csv
from tests.support.processes import ROOT, wait_for

TRAIN = """
import pandas
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
frame = pandas.read_csv("data.csv")
x, y = frame[["size", "town"]], frame["y"]
encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
model = make_pipeline(encoder, DecisionTreeClassifier()).fit(x, y)
"""


@pytest.fixture
def houses(tmp_path):
    rows = [
        (size + 0.5, ["old", "new"][size % 2], "yes" if size > 200 and size % 2 else "no")
        for size in range(600)
    ]
    write_csv(tmp_path / "data.csv", ["size", "town", "y"], rows)


def answers(url):
    with suppress(OSError):
        return urllib.request.urlopen(url, timeout=5).status == 200


def serve(processes, *command, ready, **env):
    server = processes.start(*command, **env)
    wait_for(lambda: answers(ready) or server.popen.poll() is not None, lambda: server.err[-3000:], 300)
    assert server.popen.poll() is None, server.out + server.err
    return server


def test_mlflow(houses, processes, one_round, tmp_path):
    programs, port = ROOT / ".venv/mlflow/bin", free_port()
    options = "input_example=x[:2], pip_requirements=[], serialization_format='cloudpickle'"
    save = f"import mlflow.sklearn\nmlflow.sklearn.save_model(model, 'saved', {options})"
    subprocess.run([programs / "python", "-c", TRAIN + save], cwd=tmp_path, check=True)
    command = programs / "mlflow", "models", "serve", "-m", "saved", "-p", port, "--env-manager", "local"
    env = {"PATH": f"{programs}:/usr/bin:/bin", "MLFLOW_DISABLE_TELEMETRY": "true"}
    server = serve(processes, *command, ready=f"http://127.0.0.1:{port}/ping", **env)
    try:
        assert one_round(f"http://127.0.0.1:{port}/invocations")["metrics"]["accuracy"] == 1
    finally:
        server.popen.terminate()  # it passes this on to its workers
        server.popen.wait()


def test_mlserver(houses, processes, one_round, tmp_path):
    programs, port = ROOT / ".venv/mlserver/bin", free_port()
    save = "import joblib\njoblib.dump(model, 'model.joblib')"
    subprocess.run([programs / "python", "-c", TRAIN + save], cwd=tmp_path, check=True)
    model = {"name": "houses", "implementation": "mlserver_sklearn.SKLearnModel"}
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    (tmp_path / "model-settings.json").write_text(json.dumps(model))
    (tmp_path / "settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
    url = f"http://127.0.0.1:{port}/v2/models/houses"
    serve(processes, programs / "mlserver", "start", ".", ready=f"{url}/ready")
    assert one_round(url)["metrics"]["accuracy"] == 1
    trial = processes.meritnet("node", url, "--try", "data.csv", "--label", "y", "--kind", "probability")
    assert "brier 0.000" in trial.ends().out


def test_a_chat_server(processes, one_round, tmp_path):
    name, port = "HuggingFaceTB/SmolLM2-135M-Instruct", free_port()
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
    write_csv(tmp_path / "data.csv", ["country", "y"], capitals.items())
    (tmp_path / "prompt.txt").write_text("What is the capital of {country}?")
    command = (
        Path(sys.executable).with_name("transformers"),
        "serve",
        name,
        "--host",
        "127.0.0.1",
        "--port",
        port,
    )
    serve(processes, *command, ready=f"http://127.0.0.1:{port}/health")
    line = one_round(
        f"http://127.0.0.1:{port}/v1",
        "--llm",
        name,
        "--prompt",
        "prompt.txt",
        classes=list(capitals.values()),
    )
    assert line["metrics"]["accuracy"] == 1
