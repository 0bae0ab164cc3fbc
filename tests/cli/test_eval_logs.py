"""Made-up logs, in the shapes that lm-evaluation-harness 0.4.13 and Inspect 0.3.299 write."""

import json
import struct
import zipfile
import zlib

import pytest
import zstandard

from meritnet.coordinator import score
from meritnet.protocol import MeritnetError


def harness(folder, task, records):
    folder.mkdir(exist_ok=True)
    path = folder / f"samples_{task}_2030-01-05T10-00-00.123456.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def chosen(number, target, pick, is_right):
    """Among the choices 2, 0 and 1, whose texts look like places."""
    return {
        "doc_id": number,
        "doc": {"subject": "ab"[number % 2]},
        "target": str(target),
        "arguments": {
            f"gen_args_{place}": {"arg_0": "?", "arg_1": f" {text}"} for place, text in enumerate("201")
        },
        "filtered_resps": [["-0.1" if place == pick else "-2.0", "False"] for place in range(3)],
        "filter": "none",
        "metrics": ["acc", "acc_norm"],
        "acc": float(is_right),
        "acc_norm": float(number == 0),
    }


def written(number, target, answer, is_right, name="none"):
    record = {"doc_id": number, "doc": {}, "target": target, "filtered_resps": [answer], "filter": name}
    return record | {"metrics": ["exact_match"], "exact_match": float(is_right)}


def inspect(path, model, epochs, targets="AB"):
    header = {"version": 2, "status": "success", "eval": {"created": "2030", "task": "quiz", "model": model}}
    samples = [
        {
            "id": number,
            "epoch": epoch,
            "target": target,
            "scores": {"choice": {"value": value, "answer": "A"}},
        }
        for epoch, values in enumerate(epochs, 1)
        for number, (target, value) in enumerate(zip(targets, values, strict=True))
    ]
    if path.suffix == ".json":
        path.write_text(json.dumps(header | {"samples": samples}, indent=2))
        return path
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for one in samples:
            archive.writestr(f"samples/{one['id']}_epoch_{one['epoch']}.json", json.dumps(one))
    return path


def figures(result, metric="accuracy"):
    return {
        line["name"]: line["metrics"][metric] if line["status"] == "scored" else line["reason"]
        for line in result["nodes"]
    }


def test_a_target_may_be_the_text_of_a_choice(tmp_path):
    a = harness(
        tmp_path / "a", "quiz", [chosen(0, 2, 0, True), chosen(1, 0, 1, True), chosen(2, 1, 1, False)]
    )
    b = harness(tmp_path / "b", "quiz", [chosen(2, 1, 2, True), chosen(0, 2, 2, False)])
    assert figures(score(a, [b], by="subject")) == {"a": 2 / 3, "b": 1 / 3}
    assert figures(score(a.parent, prediction="acc_norm")) == {"a": 1 / 3}
    own = {"question": [2, 1, 0], "y": [1, 1, 0]}
    assert figures(score(own, [a], label="y", id="question=doc_id")) == {"a": 1}


@pytest.mark.parametrize(("more", "metric"), [(0, "accuracy"), (200, "exact_match")])
def test_the_tool_says_what_is_right(tmp_path, more, metric):
    cases = [
        ("Paris", "it is paris", 1),
        ("7", "7.0", 0),
        ("Rome", "rome.", 0),
        ("1", "true", 0),
        ("NA", "", 0),
        ("none", "x", 1),
    ]
    cases += [(f"word {number}", "?", 0) for number in range(more)]
    path = harness(tmp_path / "m", "qa", [written(number, *case) for number, case in enumerate(cases)])
    assert figures(score(path), metric) == {"m": pytest.approx(2 / len(cases))}


@pytest.mark.parametrize(
    ("right", "has_joint"), [("{target}.", True), ("{model}: {target}", False), ("", False)]
)
def test_the_joint_answer_never_gains_from_the_tools_verdicts(tmp_path, right, has_joint):
    for turn, model in enumerate("abc"):
        cases = [("xy"[n % 2], n % 3 != turn) for n in range(60)]
        records = [
            written(n, target, right.format(model=model, target=target) if is_right else "z", is_right)
            for n, (target, is_right) in enumerate(cases)
        ]
        harness(tmp_path / model, "qa", records)
    result = score(tmp_path)
    assert figures(result) == dict.fromkeys("abc", 2 / 3) and bool(result.get("ensemble")) == has_joint
    for option in () if has_joint else ({"prices": dict.fromkeys("abc", 1)}, {"pay_for": "contribution"}):
        with pytest.raises(MeritnetError, match="needs a joint answer"):
            score(tmp_path, **option)


def test_a_sample_that_inspect_could_not_score_is_a_gap(tmp_path):
    [line] = score(inspect(tmp_path / "1.eval", "x/a", [["C", float("nan")]]))["nodes"]
    assert (line["metrics"]["accuracy"], line["answered"]) == (0.5, 0.5)


def test_filters_are_never_mixed(tmp_path):
    records = [
        written(n, "ab"[n], "a", n == 0 or name == "loose", name)
        for name in ("strict", "loose")
        for n in (0, 1)
    ]
    path = harness(tmp_path / "m", "qa", records)
    with pytest.raises(MeritnetError, match="--where 'filter=strict'"):
        score(path)
    assert figures(score(path, where={"filter": "strict"})) == {"m": 0.5}


def test_a_folder_has_a_model_s_tasks_and_a_broken_log_is_named(tmp_path, caplog):
    for task, is_right in (("one", True), ("two", False), ("cut", True)):
        path = harness(tmp_path / "m", task, [written(n, "ab"[n], "c", is_right) for n in (0, 1)])
    path.write_text(path.read_text()[:-9])
    result = score(tmp_path / "m", by="task")
    assert (result["rows"], figures(result)) == (4, {"m": 0.5}) and path.name in caplog.text


def test_inspect_s_logs_are_named_for_their_models_and_epochs_are_rows(tmp_path):
    inspect(tmp_path / "1.eval", "x/a", ["CI", "CC"])
    inspect(tmp_path / "2.json", "x/b", ["IN", "CI"])
    inspect(tmp_path / "3.json", "x/shuffled", ["CC"], "BA")
    inspect(tmp_path / "4.json", "x/partial", ["CP"])
    found = figures(score(tmp_path))
    assert (found["x/a"], found["x/b"]) == (0.75, 0.25)
    assert "another target" in found["x/shuffled"] and "only right or wrong" in found["x/partial"]


def test_two_runs_of_one_model_are_named_for_their_files(tmp_path):
    old, new = (
        inspect(tmp_path / f"{name}.eval", "x/a", [values]) for name, values in (("old", "CI"), ("new", "CC"))
    )
    assert figures(score(old, [new])) == {"old": 0.5, "new": 1}


def test_an_archive_may_be_packed_with_zstandard(tmp_path):
    path, body, index = inspect(tmp_path / "1.eval", "x/a", ["CI"]), b"", b""
    with zipfile.ZipFile(path) as archive:
        members = {name.encode(): archive.read(name) for name in archive.namelist()}
    for name, content in members.items():
        packed = zstandard.compress(content[:9]) + zstandard.compress(content[9:])
        facts = struct.pack(
            "<5H3I2H", 63, 0, 93, 0, 0, zlib.crc32(content), len(packed), len(content), len(name), 0
        )
        index += b"PK\1\2\0\0" + facts + bytes(10) + struct.pack("<I", len(body)) + name
        body += b"PK\3\4" + facts + name + packed
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(index), len(body), 0)
    path.write_bytes(body + index + b"PK\5\6" + end)
    assert figures(score(path)) == {"x/a": 0.5}
