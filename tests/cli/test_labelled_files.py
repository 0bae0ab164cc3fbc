"""Spans and boxes in the files of other tools, as a task's data, as the truth and as predictions."""

import json
import tomllib

import pandas as pd
import polars as pl
import pytest

from meritnet.cli.commands.init import run_init
from meritnet.coordinator import score
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.offline.options import task_from_options
from meritnet.protocol import MeritnetError
from meritnet.protocol.wire.marks import parse_spans
from meritnet.tables.labelled_files import usual_label
from meritnet.tables.reader import read_table

TEXTS = ["  Ada\r\nmet 😀 Bob ", "007", "e\u0301 Rome\u2028"]
SPANS = [[(2, 5, "PER"), (13, 16, "PER")], [], [(3, 7, "LOC")]]


def objects(spans, start="start", end="end", **more):
    return [{start: one[0], end: one[1], "label": one[2], **more} for one in spans]


def lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def dumped(path, content):
    path.write_text(json.dumps(content))
    return path


def dataset_of(path, label="label", **keys):
    task = task_from_options(path, label=label, **keys)
    return build_dataset(task, read_table(path, read_options(task)))


def lines_of(*given, label="label", **keys):
    return {line["name"]: line for line in score(*given, label=label, **keys)["nodes"]}


def annotation(who, results, **more):
    return {"completed_by": who, "result": results, **more}


def marks(spans):
    values = ({"start": start, "end": end, "labels": [label]} for start, end, label in spans)
    return [{"from_name": "ner", "type": "labels", "value": value} for value in values]


def chosen(*names, control="topic"):
    return [{"from_name": control, "type": "choices", "value": {"choices": names}}]


TOOLS = {
    "spacy": ("entities", lambda text, own: {"text": text, "entities": own}),
    "spacy's examples": ("entities", lambda text, own: [text, {"entities": own}]),
    "spacy's docs": ("ents", lambda text, own: {"text": text, "ents": objects(own), "tokens": [{"id": 0}]}),
    "doccano": ("label", lambda text, own: {"text": text, "label": own, "Comments": []}),
    "doccano's relations": (
        "entities",
        lambda text, own: {
            "text": text,
            "entities": objects(own, "start_offset", "end_offset"),
            "relations": [],
        },
    ),
    "prodigy": (
        "spans",
        lambda text, own: (
            {"text": text, "_input_hash": 1, "answer": "accept", "meta": {"a": 1}}
            | ({"spans": objects(own, token_start=0)} if own else {})
        ),
    ),
}


def written(folder, form):
    """A file, and its column of labels."""
    if form in TOOLS:
        label, row = TOOLS[form]
        return lines(folder / "data.jsonl", map(row, TEXTS, SPANS)), label
    if form == "label studio":
        tasks = [
            {"data": {"text": t}, "annotations": [annotation(1, marks(s))]}
            for t, s in zip(TEXTS, SPANS, strict=True)
        ]
        return dumped(folder / "data.json", tasks), "label"
    if form == "csv":
        pd.DataFrame({"text": TEXTS, "label": SPANS}).to_csv(folder / "data.csv", index=False)
        return folder / "data.csv", "label"
    cells = [objects(own) if form == "parquet" else [list(map(str, one)) for one in own] for own in SPANS]
    pl.DataFrame({"text": TEXTS, "label": cells}).write_parquet(folder / "data.parquet")
    return folder / "data.parquet", "label"


@pytest.mark.parametrize("form", [*TOOLS, "label studio", "csv", "parquet", "parquet's triples"])
def test_spans_keep_their_texts_in_every_form(tmp_path, form):
    path, label = written(tmp_path, form)
    dataset = dataset_of(path, label)
    assert usual_label(path) == (None if path.suffix in (".csv", ".parquet") else label)
    assert (dataset.kind.name, dataset.table.series("text").to_list()) == ("spans", TEXTS)
    assert [name for name in dataset.features if name != "id"] == ["text"]
    assert list(map(parse_spans, dataset.table.series(label))) == SPANS
    truth = pd.DataFrame({"text": TEXTS, "gold": [SPANS[0][:1], *SPANS[1:]]})
    found = lines_of(truth, {"file": path, "lists": SPANS}, label="gold")
    assert [line["metrics"]["micro_f1"] for line in found.values()] == pytest.approx([0.8, 0.8])


def test_a_row_keeps_its_key_when_it_gets_spans_and_in_an_earlier_task(tmp_path):
    path, label = written(tmp_path, "spacy")
    plain = lines(tmp_path / "plain.jsonl", ({"text": text, label: "a"} for text in TEXTS))
    assert dataset_of(path, label).keys.tolist() == dataset_of(plain, label, kind="text").keys.tolist()


def test_what_prodigy_has_not_accepted_is_no_label(tmp_path):
    rows = [
        {"text": "Ada", "_input_hash": 1, "answer": one, "spans": objects([(0, 3, "PER")])}
        for one in ("accept", "reject", "ignore")
    ]
    table = dataset_of(lines(tmp_path / "data.jsonl", rows), "spans").table
    assert table.series("spans").is_null().to_list() == [False, True, True]


def test_a_split_by_init_keeps_the_texts(tmp_path):
    texts = [f" {number}\r\nAda " for number in range(10, 50)]
    path = lines(
        tmp_path / "data.jsonl",
        ({"body": text, "label": [[5, 8, "PER"]] * (row % 2)} for row, text in enumerate(texts)),
    )
    run_init(path, {}, 0.5, tmp_path / "meritnet.toml")
    [task] = tomllib.loads((tmp_path / "meritnet.toml").read_text())["task"]
    held = dataset_of(tmp_path / task["data"], text=task.get("text")).table.series("body")
    assert len(held) == 20
    assert set(held) < set(texts)


def test_conll_predictions_must_have_the_truths_tokens(tmp_path):
    truth = "Ada B-PER\nran O\n\nto O\nNew B-LOC\nYork I-LOC\n"
    files = {"truth": truth, "half": truth.replace("I-LOC", "O"), "other": truth.replace("to", "t O\no")}
    for name, content in files.items():
        (tmp_path / f"{name}.txt").write_text(content)
    found = lines_of(tmp_path / "truth.txt", [tmp_path / "half.txt", tmp_path / "other.txt"], label=None)
    assert found["half"]["metrics"]["micro_f1"] == 0.5
    assert found["other"]["status"] == "invalid"
    assert "line 4, column 'text': it has 't o New York' where" in found["other"]["reason"]


def coco(folder, images=3):
    (folder / "val").mkdir(exist_ok=True)
    for number in range(images):
        (folder / "val" / f"{number}.png").write_bytes(b"image %d" % number)
    return {
        "images": [{"id": 10 + number, "file_name": f"{number}.png"} for number in range(images)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 18, "name": "dog"}],
        "annotations": [
            {"image_id": 10, "category_id": 18, "bbox": [0, 0, 10, 10], "iscrowd": 0},
            {"image_id": 11, "category_id": 1, "bbox": [5, 5, 20, 10.5]},
        ],
    }


def test_coco_as_a_tasks_data_sends_its_images(tmp_path):
    content = coco(tmp_path, 4)
    content["annotations"].append({"image_id": 13, "category_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": 1})
    content["info"] = "x" * 17_000_000  # longer than a table's line may be
    dataset = dataset_of(dumped(tmp_path / "instances_val.json", content), id="id")
    assert (dataset.kind.name, dataset.features) == ("boxes", ["image"])
    assert dataset.take("image", [1])[0].data == b"image 1"
    cat = '[{"x": 5, "y": 5, "width": 20, "height": 10.5, "label": "cat"}]'
    assert dataset.table.series("label").to_list()[1:] == [cat, "[]", None]
    assert "1 image left without a label" in dataset.notes[0]


def test_coco_predictions(tmp_path):
    content = coco(tmp_path)
    dog = content["annotations"][0] | {"score": 0.9}
    renumbered = content | {
        "images": [one | {"id": 21 - one["id"]} for one in content["images"]],
        "annotations": [one | {"image_id": 21 - one["image_id"]} for one in content["annotations"]],
    }
    given = {
        "one": [dog],
        "none": [],
        "whole": renumbered,
        "shifted": [dog | {"category_id": 0}],
        "lost": [dog | {"image_id": 1}],
        "flood": [dog] * 501,
    }
    found = lines_of(
        dumped(tmp_path / "truth.json", content),
        [dumped(tmp_path / f"{name}.json", one) for name, one in given.items()],
    )
    assert [found[name]["metrics"]["f1"] for name in ("one", "none", "whole")] == pytest.approx([2 / 3, 0, 1])
    assert found["one"]["answered"] == 1  # it found nothing in the other images
    assert "the categories are 1 (cat), 18 (dog)" in found["shifted"]["reason"]
    assert "is about the images 1, and the truth has 10, 11, 12" in found["lost"]["reason"]
    assert "the image with the id '10' has 501 boxes" in found["flood"]["reason"]


def test_equal_scores_rank_by_cocos_image_ids(tmp_path):
    content = coco(tmp_path)
    content["images"] = [{"id": number, "file_name": f"{number}.png"} for number in (10, 9)]
    content["annotations"] = [dog := content["annotations"][0]]
    results = dumped(tmp_path / "p.json", [dog, dog | {"image_id": 9}])
    found = lines_of(dumped(tmp_path / "truth.json", content), [results])
    assert found["p"]["metrics"]["map"] == pytest.approx(0.5)  # the false box comes first


def test_annotators_agree_on_boxes_that_pair_up(tmp_path, capsys):
    def drew(who, *places, label="cat"):
        result = {"type": "rectanglelabels", "original_width": 100, "original_height": 100}
        value = {"y": 0, "width": 30, "height": 10, "rectanglelabels": [label]}
        return annotation(who, [result | {"value": value | {"x": x}} for x in places])

    others = [drew(2, 60.2, 10), drew(2, 60, 11), drew(2, 0, 1), drew(2, 0), drew(2, 0, 60, label="dog")]
    tasks = [{"data": {"n": n}, "annotations": [drew(1, 0, 60), one]} for n, one in enumerate(others)]
    dataset = dataset_of(path := dumped(tmp_path / "export.json", tasks))
    first, *rest = dataset.table.series("label")
    assert [one["x"] for one in json.loads(first)] == [0, 60] and rest == [None] * 4
    run_init(
        dumped(path, tasks + [{"data": {"n": n}, "annotations": [drew(1, n)]} for n in range(5, 45)]),
        {},
        None,
        tmp_path / "m.toml",
    )
    said = capsys.readouterr().out
    assert (
        "4 rows without a label will not be used; set `consensus_file`" in said and "empty cell" not in said
    )


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"image_id": 5}, "is not among the `images`"), ({"bbox": [1, 2, 3]}, "must be the four numbers")],
)
def test_a_broken_annotation_of_coco_is_named(tmp_path, change, problem):
    content = coco(tmp_path)
    content["annotations"][1] |= change
    with pytest.raises(MeritnetError, match=f"annotation 2: .*{problem}"):
        dataset_of(dumped(tmp_path / "instances_val.json", content))


@pytest.mark.parametrize("address", ["/data/upload/1/0a1b2c3d-{}.png", "/data/local-files/?d=val/{}.png"])
def test_label_studios_images_are_found_beside_the_export(tmp_path, address):
    coco(tmp_path)
    tasks = [
        {"data": {"image": address.format(n)}, "annotations": [annotation(1, chosen("a"))]} for n in range(3)
    ]
    assert (
        dataset_of(dumped(tmp_path / "export_val.json", tasks), classes=["a", "b"]).take("image", [2])[0].data
        == b"image 2"
    )


@pytest.fixture
def export(tmp_path):
    a, b = chosen("a"), chosen("b")
    given = [
        [annotation(1, a), annotation(2, a)],
        [annotation(1, a), annotation(2, b)],
        [annotation(1, a), annotation(2, b, ground_truth=True)],
        [annotation(1, b), annotation(2, [], was_cancelled=True)],
        [],
    ]
    tasks = [
        {"id": 5 - row, "data": {"text": f"t{row}", "label": "old"}, "annotations": own}
        for row, own in enumerate(given)
    ]
    return dumped(tmp_path / "export.json", tasks)


TRUTH = {"id": [1, 2, 3, 4, 5], "text": ["t0", "t1", "t2", "t3", "t4"], "label": list("abbba")}


def test_annotators_who_differ_give_no_label_unless_one_has_the_star(export):
    dataset = dataset_of(export, id="id")
    assert dataset.table.series("label").to_list() == ["a", None, "b", "b", None]
    assert "1 task left without a label, since the annotations differ (ids 4)" in dataset.notes[0]
    first = dataset_of(export, "annotator_1", id="id")
    assert (first.table.series("annotator_1").to_list(), first.features) == ([*"aaab", None], ["text"])


def test_annotators_as_models_are_joined_by_the_text_and_not_by_label_studios_numbers(export):
    found = lines_of(TRUTH, [export])
    assert {name: (one["metrics"]["accuracy"], one["answered"]) for name, one in found.items()} == {
        "annotator_1": (0.4, 0.8),
        "annotator_2": (0.6, 0.6),
    }


def test_of_several_controls_one_is_named_and_the_others_are_no_features(tmp_path):
    results = [*chosen("a", "b"), *marks([(0, 3, "PER")])]
    path = dumped(
        tmp_path / "export.json", [{"data": {"text": "Ada"}, "annotations": [annotation(1, results)]}]
    )
    with pytest.raises(MeritnetError, match="its annotations answer 'topic', 'ner'; name the one"):
        dataset_of(path)
    tags = dataset_of(path, "topic", id="id", kind="multilabel")
    assert (tags.features, tags.kind.form.classes) == (["text"], ["a", "b"])


def test_an_export_that_gives_no_labels_says_why(tmp_path):
    differing = [
        {"data": {"text": "a"}, "annotations": [annotation(1, chosen("a")), annotation(2, chosen("b"))]}
    ]
    with pytest.raises(MeritnetError, match="since the annotations differ"):
        dataset_of(dumped(tmp_path / "export.json", differing))
    short = [
        {
            "label": [{"start": 0, "end": 1, "labels": ["X"]}],
            "annotator": 1,
            "annotation_id": 1,
            "lead_time": 2,
        }
    ]
    with pytest.raises(MeritnetError, match="JSON-MIN; export the project as JSON"):
        dataset_of(dumped(tmp_path / "short.json", short))


def test_annotators_are_scored_against_one_of_them_but_not_against_their_own_agreement(export):
    found = lines_of(export, label="annotator_1")
    assert {name: one["metrics"]["accuracy"] for name, one in found.items()} == {"annotator_2": 0.25}
    with pytest.raises(MeritnetError, match="needs a truth to score its annotators against"):
        score(export)
