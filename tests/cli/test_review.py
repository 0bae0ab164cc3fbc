"""`meritnet review`, with exports as Label Studio writes them."""

import base64
import csv
import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from meritnet.coordinator.review import sending
from meritnet.coordinator.review.answers import unguarded
from meritnet.tables.csv_output import csv_text
from tests.support.data import TASK, append, write_config, write_csv, wrong_on
from tests.support.review import (
    HEADER,
    JOBS,
    ODD,
    annotation,
    box,
    chose,
    read_rows,
    tasks_in,
    write_export,
    write_job,
)


@pytest.fixture
def review(meritnet):
    return lambda *options: meritnet("review", "meritnet.toml", "--task", "t", *options)


@pytest.fixture
def send(review, tmp_path):
    def send(folder="first", *options):
        ran = review("--below", 0.9, "--out", folder, *options)
        assert ran.status == 0, ran.err
        return tasks_in(tmp_path / folder) if (tmp_path / folder).exists() else {}

    return send


@pytest.fixture
def merge(review, tmp_path):
    """Returns the reviewed answers by id."""

    def merge(tasks, annotations):
        number = len(list(tmp_path.glob("final-*")))
        export = write_export(tmp_path / f"export-{number}.json", tasks, annotations)
        ran = review("--merge", export, "--out", out := tmp_path / f"final-{number}.csv")
        assert ran.status == 0, ran.err
        return {name: row["answer"] for name, row in read_rows(out).items() if row["reviewed"] == "true"}

    return merge


@pytest.fixture
def tasks(send, tmp_path):
    write_job(tmp_path, "classification")
    return send()


def replace_in(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def refused(ran):
    assert ran.status == 2, ran.out
    return ran.err


def test_the_least_sure_rows_come_first_and_the_accuracy_is_promised(review, tmp_path):
    write_job(tmp_path, "classification")
    said = review("--below", 0.9, "--out", "first").out
    assert "3 of 5 rows" in said and "55.8% now, and 97.8% after" in said
    tasks = tasks_in(tmp_path / "first")
    assert list(tasks) == ["gap", "worst", "=odd"] and "predictions" not in tasks["gap"]
    [filled] = tasks["worst"]["predictions"]
    assert (filled["score"], filled["result"][0]["value"]) == (0.3, {"choices": ["=good"]})
    assert tasks["worst"]["data"]["table"] == {"size": "62"}
    view = ElementTree.parse(tmp_path / "first/config.xml")
    assert {one.get("alias", one.get("value")) for one in view.iter("Choice")} == {"$5", "=good", ODD}
    values = " ".join(one.get("value", "") for one in view.iter())
    assert re.findall(r"\$\w+", values) == ["$text_1", "$table"]  # what Label Studio takes for variables


@pytest.mark.parametrize("kind", JOBS)
def test_an_answer_that_is_accepted_stays_and_one_that_is_cleared_is_empty(review, send, tmp_path, kind):
    write_job(tmp_path, kind)
    tasks = send()
    answers = {"=odd": [annotation(tasks["=odd"]["predictions"][0]["result"])], "worst": [annotation([])]}
    said = review("--merge", write_export(tmp_path / "e.json", tasks, answers), "--out", "final.csv").out
    before, after = read_rows(tmp_path / "answers.csv"), read_rows(tmp_path / "final.csv")
    assert list(after) == list(before) and after["sure"] == before["sure"] | {"reviewed": "false"}
    assert (after["'=odd"]["answer"], after["'=odd"]["reviewed"]) == (before["'=odd"]["answer"], "true")
    if kind in ("classification", "probability"):
        assert after["worst"]["reviewed"] == "false" and "reviewed 1, and changed 0" in said
    else:
        assert after["worst"]["answer"] == ("" if kind == "text" else "[]")
        assert "reviewed 2, and changed 1" in said


@given(st.text("=+-@';\t\n \"a1", max_size=12))
def test_people_see_no_apostrophe_that_was_added_for_spreadsheets(text):
    [[cell]] = csv.reader(io.StringIO(csv_text([[text]]), newline=""))
    assert csv_text([[unguarded(cell)]]) == csv_text([[text]])
    assert "'" in text or unguarded(cell) == text


def test_a_second_review_sends_only_what_is_new_and_merges_add_up(tasks, send, merge, tmp_path):
    assert send("nothing") == {}
    assert merge(tasks, {"worst": [chose("$5")], "gap": [chose(ODD, was_cancelled=True)]}) == {"worst": "$5"}
    append(tmp_path / "data.csv", "new,A new row,99,\n")
    append(tmp_path / "answers.csv", "new,$5,0.5,false,2,\n")
    assert list(second := send("second")) == ["new"]
    assert merge(second, {"new": [chose(ODD)]}) == {"worst": "$5", "new": ODD}
    assert list(send("third", "--again")) == ["gap", "=odd"]


def test_each_persons_latest_answer_counts_in_any_order_of_exports(tasks, merge):
    assert merge(tasks, {"worst": [chose("$5", minute=9), chose(ODD, minute=1)]}) == {"worst": "$5"}
    assert merge(tasks, {"worst": [chose(ODD, minute=1)]}) == {"worst": "$5"}
    assert merge(tasks, {"worst": [chose("=good", minute=20)]}) == {"worst": "'=good"}


def test_a_majority_or_a_star_decides_and_a_tie_is_sent_again(tasks, send, merge):
    tie = [chose("$5", by=1), chose(ODD, by=2)]
    starred = [chose("$5", by=1), chose("$5", by=3), chose(ODD, by=2, ground_truth=True)]
    opinions = {"worst": tie, "gap": [*tie, chose("$5", by=3)], "=odd": starred}
    assert merge(tasks, opinions) == {"gap": "$5", "'=odd": ODD}
    assert list(second := send("second")) == ["worst"] and send("third") == {}
    assert merge(second, {"worst": [chose(ODD)]})["worst"] == ODD


def drawn(task, by=1, **changes):
    """The network's answer as an annotation, with these values added to its first mark."""
    first, *others = task["predictions"][0]["result"]
    value = first["value"] | {key: first["value"][key] + more for key, more in changes.items()}
    value.pop("text", None)
    return annotation([first | {"value": value}, *others], by)


def test_boxes_that_overlap_agree_and_the_others_need_a_star(review, send, merge, tmp_path):
    write_job(tmp_path, "boxes")
    task = (tasks := send())["worst"]
    near = [drawn(task), drawn(task, 2, x=0.1)]
    given = {"worst": near, "gap": near[::-1], "=odd": [drawn(task), drawn(task, 2, x=10)]}
    found = merge(tasks, given)
    assert set(found) == {"worst", "gap"} and found["worst"] == found["gap"]
    assert json.loads(found["worst"])[0]["x"] in (20, 20.3)
    said = review("--merge", "export-0.json", "--out", "again.csv").out
    assert "differ (=odd): 1 row" in said and "star the right one" in said


@pytest.mark.parametrize(
    ("kind", "change", "error"),
    [
        ("spans", {"end": 999}, "to 1006 is no part of its text"),
        ("spans", {"start": -9}, "from -5 to 7 is no part"),
        ("spans", {"end": -3}, "from 4 to 4 is no part"),
        ("boxes", {"x": 100}, "outside its image"),
        ("boxes", {"width": -30}, "negative size"),
    ],
)
def test_a_mark_that_is_not_on_its_text_or_image_is_refused(review, send, tmp_path, kind, change, error):
    write_job(tmp_path, kind)
    tasks = send()
    export = write_export(tmp_path / "e.json", tasks, {"worst": [drawn(tasks["worst"], **change)]})
    assert error in refused(review("--merge", export, "--out", "x.csv"))


@pytest.mark.parametrize(
    ("kind", "old", "key"), [("boxes", '""width"": ', "x"), ("spans", '""end"": ', "start")]
)
def test_what_was_only_cut_off_at_the_edge_was_not_changed(review, send, tmp_path, kind, old, key):
    write_job(tmp_path, kind)
    replace_in(tmp_path / "answers.csv", old, old + "9")
    tasks = send()
    given = {"worst": [drawn(tasks["worst"])], "=odd": [drawn(tasks["=odd"], **{key: 1})]}
    said = review("--merge", write_export(tmp_path / "e.json", tasks, given), "--out", "x.csv").out
    assert "reviewed 2, and changed 1" in said


@pytest.mark.parametrize("names", [("$5", ODD), (ODD, "$5")])
def test_without_times_the_order_of_exports_decides_nothing(tasks, merge, names):
    for name in names:
        starred = chose(name, updated_at=None, ground_truth=name == ODD)
        found = merge(tasks, {"worst": [chose(name, updated_at=None)], "gap": [starred]})
    assert found == {"gap": ODD}


def test_a_row_that_was_edited_loses_its_review_and_is_sent_again(tasks, send, merge, tmp_path):
    replace_in(tmp_path / "data.csv", "row 62 says", "row 62 denies")
    assert merge(tasks, {"worst": [chose("$5")], "gap": [chose("$5")]}) == {"gap": "$5"}
    assert list(send("second")) == ["worst"]


def test_an_image_that_was_replaced_loses_its_review(send, merge, tmp_path):
    write_job(tmp_path, "boxes")
    tasks = send()
    Image.new("RGB", (300, 150)).save(tmp_path / "42.png")
    assert merge(tasks, {"worst": [annotation([])], "gap": [annotation([])]}) == {"gap": "[]"}


def test_reviews_outlive_the_consensus_file_and_a_crash(tasks, merge, tmp_path):
    merge(tasks, {"worst": [chose("$5")]})
    append(tmp_path / "answers.csv.reviews", '{"ticket": {"ta')
    write_csv(tmp_path / "answers.csv", HEADER, [["gap", "$5", 1, "true", 3, 0.5]])
    assert merge(tasks, {"gap": [chose(ODD)]}) == merge(tasks, {}) == {"worst": "$5", "gap": ODD}


def test_a_column_that_the_operator_has_added_does_not_hide_the_confidence(send, tmp_path):
    write_job(tmp_path, "classification")
    replace_in(tmp_path / "answers.csv", "\r\n", ",remark\r\n")
    assert list(send()) == ["gap", "worst", "=odd"]


def test_a_row_that_has_got_a_label_is_not_sent(send, tmp_path):
    write_job(tmp_path, "classification")
    replace_in(tmp_path / "data.csv", ",62,", ",62,$5")
    assert list(send()) == ["gap", "=odd"]


def test_what_does_not_fit_in_one_project_goes_into_the_next(send, tmp_path, monkeypatch):
    write_job(tmp_path, "classification")
    monkeypatch.setattr(sending.limits, "MAX_REVIEW_BYTES", 700)
    assert [list(send(name)) for name in ("first", "second")] == [["gap", "worst"], ["=odd"]]


def test_nothing_is_overwritten_and_a_refused_review_sends_nothing(tasks, review, send, tmp_path):
    assert "will not overwrite" in refused(review("--below", 1, "--out", "first"))
    assert tasks_in(tmp_path / "first") == tasks
    assert "2 of 5" in review("--below", 1, "--out", "second").out
    export = write_export(tmp_path / "e.json", tasks, {"worst": [chose("$5")]})
    assert "will not overwrite" in refused(review("--merge", export, "--out", export))


def test_the_final_answers_cannot_become_labels(send, review, meritnet, tmp_path):
    write_job(tmp_path, "classification", id="id", label="answer", labels_file="later.csv")
    replace_in(tmp_path / "data.csv", "key,$note,size,y", "id,$note,size,answer")
    export = write_export(tmp_path / "e.json", send(), {"worst": [chose("$5")]})
    assert "`labels_file`" in refused(review("--merge", export, "--out", "later.csv"))
    assert review("--merge", export, "--out", "final.csv").status == 0
    (tmp_path / "final.csv").rename(tmp_path / "later.csv")
    assert "no column 'answer'" in refused(meritnet("coordinator", "meritnet.toml", "--check"))


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('"task": "t"', '"task": "other"', "of the task 'other'"),
        ('"meritnet": {', '"else": {', "not made by `meritnet review`"),
        ('"from_name": "answer"', '"from_name": "mine"', "not from the <Choices>"),
        ('["$5"]', '["$6"]', "none of the task's classes"),
        ('["$5"]', '["$5", "=good"]', "wants one class"),
    ],
)
def test_a_wrong_export_is_refused_whole(tasks, review, merge, tmp_path, old, new, error):
    good = write_export(tmp_path / "good.json", tasks, {"gap": [chose(ODD)]})
    replace_in(bad := write_export(tmp_path / "bad.json", tasks, {"worst": [chose("$5")]}), old, new)
    assert error in refused(review("--merge", good, "--merge", bad, "--out", "x.csv"))
    assert merge(tasks, {}) == {}


def test_unusable_requests_name_their_cause(review, tmp_path):
    write_job(tmp_path, "classification")
    assert "either --below" in refused(review("--out", "x"))
    assert "from 0 to 1" in refused(review("--below", 90, "--out", "x"))
    assert "a name such as x.csv" in refused(review("--merge", "e.json", "--out", "x.json"))
    append(tmp_path / "answers.csv", "worst,$5,1,true,1,0.5\n")
    assert "line 7: the id 'worst' is there twice" in refused(review("--below", 1, "--out", "x"))
    write_job(tmp_path, "classification", label="size", drop=["y"])
    replace_in(tmp_path / "meritnet.toml", "classification", "regression")
    assert "of the kind regression" in refused(review("--below", 1, "--out", "x"))


def test_spans_need_to_know_their_text(review, send, tmp_path):
    write_job(tmp_path, "spans", text=["size"])
    assert "--column: $note, size" in refused(review("--below", 1, "--out", "x"))
    results = send("first", "--column", "$note")["worst"]["predictions"][0]["result"]
    assert [one["value"]["text"] for one in results] == ["Zoë", "Köln"]


def test_boxes_are_in_percent_of_the_upright_photograph_and_end_at_its_edge(send, tmp_path):
    write_job(tmp_path, "boxes")
    (turned := Image.Exif())[0x0112] = 6
    Image.new("RGB", (100, 250)).save(tmp_path / "42.png", exif=turned)
    boxes = [one["value"] for one in send()["worst"]["predictions"][0]["result"]]
    assert [[one[key] for key in box(0, "") if key != "label"] for one in boxes] == [
        [8, 30, 28, 45.5],
        [80, 30, 20, 45.5],
    ]


def test_sounds_and_tensors_travel_inside_the_tasks(send, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(3, 9, 12), dtype=np.uint8)
    for row in range(3):
        (tmp_path / f"{row}.wav").write_bytes(b"RIFF%d" % row)
    np.savez(tmp_path / "data.npz", scan=pixels, clip=["0.wav", "1.wav", "2.wav"], y=[0, 1, np.nan])
    keys = {"data": "data.npz", "drop": [], "files": ["clip"], "consensus_file": "answers.csv"}
    write_config(tmp_path, TASK | keys | {"classes": [0, 1]})
    write_csv(tmp_path / "answers.csv", HEADER, [[3, 1, 1, "true", 1, 0.5]])
    data = send()["3"]["data"]
    image, sound = (base64.b64decode(data[key].partition(",")[2]) for key in ("image_1", "audio_2"))
    assert (np.array(Image.open(io.BytesIO(image)))[..., 0] == pixels[2]).all() and sound == b"RIFF2"


@pytest.mark.long
def test_a_running_task_without_ids_is_reviewed_until_its_rows_move(network, review, send, tmp_path):
    rows = [(x, x % 2 if x < 200 else "") for x in range(260)]
    write_csv(tmp_path / "data.csv", ["x", "y"], rows)
    write_config(tmp_path, TASK | (keys := {"drop": [], "consensus_file": "answers.csv"}))
    net = network(folder=tmp_path, **keys)
    net.node("a", wrong_on(5))
    net.run_rounds(2)
    tasks = send()
    assert tasks and all(int(one["data"]["table"]["x"]) == int(name) - 1 for name, one in tasks.items())
    first, second = (int(name) - 1 for name in list(tasks)[:2])
    rows[first], rows[second] = rows[second], rows[first]
    write_csv(tmp_path / "data.csv", ["x", "y"], rows)
    assert "knows rows by their numbers" in refused(review("--below", 1, "--out", "second"))
    write_csv(tmp_path / "data.csv", ["x", "y"], rows[::-1])
    assert "knows rows by their numbers" in refused(review("--below", 1, "--out", "second"))
