import json
from datetime import UTC, datetime

import pytest

from meritnet.protocol.errors import UsageError
from meritnet.tables.label_studio import read_export

TEXT = " 😀 Ada\r\nLovelace met Bob"
BOX = {"x": 10, "y": 100 / 3, "width": 50, "height": 25, "rotation": 0}


def result(type, value, name="label", **more):
    return {"id": "a", "from_name": name, "to_name": "text", "type": type, "value": value, **more}


def box(type="rectanglelabels", **changes):
    labels = {} if type == "rectangle" else {type: ["cat"]}
    return result(type, BOX | labels | changes, original_width=640, original_height=480)


def span(start, end, text):
    return result("labels", {"start": start, "end": end, "text": text, "labels": ["PER"]})


def annotations_of(folder, *annotations):
    path = folder / "export.json"
    path.write_text(json.dumps([{"id": 7, "data": {"text": TEXT}, "annotations": annotations}]))
    [task] = read_export(path)
    assert task.data == {"text": TEXT}
    return task.annotations


CAT = '[{"x": 64.0, "y": 160.0, "width": 320.0, "height": 120.0, "label": "cat"}]'


@pytest.mark.parametrize(
    ("results", "as_list", "cell"),
    [
        ([result("choices", {"choices": ["a"]})], False, "a"),
        ([result("choices", {"choices": ["a", "b"]})], True, '["a", "b"]'),
        ([result("taxonomy", {"taxonomy": [["pet", "cat"]]})], False, "pet/cat"),
        ([result("textarea", {"text": ["Hi, you"]})], False, "Hi, you"),
        ([result("rating", {"rating": 4})], False, "4"),
        (
            [span(3, 16, "Ada\\n\\nLovelace"), {"type": "relation"}],
            True,
            '[{"start": 3, "end": 16, "label": "PER"}]',
        ),
        ([box()], True, CAT),
        ([box("rectangle"), box("labels"), result("choices", BOX | {"choices": ["blurred"]})], True, CAT),
        ([], True, "[]"),
        ([], False, None),
    ],
)
def test_each_type_of_answer(tmp_path, results, as_list, cell):
    [annotation] = annotations_of(tmp_path, {"result": results})
    assert annotation.cell("label", as_list) == cell


def test_annotations_say_who_and_when_and_skipped_ones_are_left_out(tmp_path):
    found = annotations_of(
        tmp_path,
        {"result": [], "completed_by": 2, "updated_at": "2027-01-02T00:00:00.5Z"},
        {"result": [], "completed_by": 3, "was_cancelled": True},
        {
            "result": [],
            "completed_by": {"id": 1, "email": "a@example.org"},
            "created_at": "2027-01-01T00:00Z",
        },
    )
    assert [one.annotator for one in found] == ["a@example.org", "2"]
    assert found[0].time == datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (box(rotation=30), "a box is rotated"),
        (box("rectangle"), "a box has no label"),
        (box(x="left"), "'x' must be a number"),
        (result("rectanglelabels", box()["value"]), "'original_width' is missing"),
        (span(4, 7, "Ada"), "'Ada' is not at the characters 4 to 7"),  # as UTF-16 would count
        (result("polygonlabels", {"points": []}), "is no choice, text"),
        (result("choices", {"choices": ["a", "b"]}), "one answer is wanted"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_task(tmp_path, given, problem):
    with pytest.raises(UsageError, match=f"task '7': .*{problem}"):
        annotations_of(tmp_path, {"result": [given]})[0].cell("label", False)
