"""What `meritnet review` writes, checked by Label Studio's own validators."""

import json
import subprocess

from tests.support.processes import ROOT
from tests.support.review import JOBS, write_job

VALIDATE = """
import json, pathlib
from label_studio_sdk.label_interface import LabelInterface
problems = {}
for folder in pathlib.Path().glob("*/project"):
    interface = LabelInterface((folder / "config.xml").read_text())
    interface.validate()
    tasks = json.loads((folder / "tasks.json").read_text())
    assert all(interface.validate_task({"data": task["data"]}) for task in tasks), folder
    filled = [one for task in tasks for one in task.get("predictions", ())]
    assert all(one["result"] for one in filled), folder
    found = [interface.validate_prediction(one, return_errors=True) for one in filled]
    filled[0]["result"][0]["value"] = {"choices": ["no class"]}
    problems[folder.parent.name] = [found, interface.validate_prediction(filled[0])]
print(json.dumps(problems))
"""


def test_label_studio_accepts_the_project_of_every_kind_and_refuses_a_spoilt_one(meritnet, tmp_path):
    for kind in JOBS:
        (folder := tmp_path / kind).mkdir()
        write_job(folder, kind)
        options = ["--task", "t", "--below", 0.9, "--out", folder / "project"]
        assert meritnet("review", folder / "meritnet.toml", *options).status == 0
    python = ROOT / ".venv/label-studio/bin/python"
    ran = subprocess.run([python, "-I", "-c", VALIDATE], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == {kind: [[[], []], False] for kind in JOBS}
