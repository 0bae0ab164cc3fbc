"""Pretrained models that mark spans and boxes."""

import io
import json
import logging
import re

import matplotlib.cbook
import numpy as np
import polars as pl
import pytest
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_sample_image

from meritnet.node import Batch, try_model
from meritnet.node.models.adapters.huggingface.tagger import Piece, whole_words
from meritnet.node.models.errors import UnfitRows
from meritnet.node.models.loading import ModelOptions, load_model
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import LIST, VALUE, AnswerForm
from meritnet.protocol.wire.columns import File

NER, DETR = "dslim/bert-base-NER", "facebook/detr-resnet-50"
NAMES = {"Angela Merkel": "per", "Wolfgang Schäuble": "per", "Ouagadougou": "loc", "New York": "loc"}
TEXTS = [
    "Angela Merkel flew to New York.",
    "  👩‍👩‍👧 😀 Wolfgang Schäuble lives in Ouagadougou, and he speaks French.",
    "It rained all week.",
]
PORTRAIT = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg"))


def spans_in(text):
    found = re.finditer("|".join(NAMES), text)
    return [{"start": one.start(), "end": one.end(), "label": NAMES[one[0]]} for one in found]


def batch_of(classes, form=LIST, **columns):
    columns = {name: np.fromiter(values, object) for name, values in columns.items()}
    batch = Batch(columns, ids=[], task="marks", kind="some", classes=classes)
    batch._form = AnswerForm(type=form, classes=classes)
    return batch


def load(name, *parameters):
    return load_model(f"hf:{name}", ModelOptions(parameters=parameters))


@pytest.fixture
def texts(tmp_path):
    labels = [json.dumps(spans_in(text)) for text in TEXTS]
    pl.DataFrame({"text": TEXTS, "y": labels}).write_parquet(path := tmp_path / "d.parquet")
    return path


@pytest.fixture(scope="module")
def tagger():
    return load(NER)


def test_spans_in_a_round(one_round, texts):
    assert one_round(f"hf:{NER}", data=texts.name, kind="spans")["metrics"]["micro_f1"] == 1


def test_a_long_text_is_read_to_its_end(tagger):
    text = "".join(f"Angela Merkel flew to New York{' again' * (n % 3)}. It rained. " for n in range(110))
    texts = [text, "", None, TEXTS[1]]
    answer = tagger.predict(batch_of(["per", "loc"], text=texts))
    assert answer["prediction"] == [spans_in(text or "") for text in texts]
    assert tagger.predict(batch_of(["per", "loc"], text=[""]))["prediction"] == [[]]


def test_a_doubtful_row_has_less_confidence(tagger):
    answer = tagger.predict(
        batch_of(
            ["per", "loc", "org"],
            text=[TEXTS[0], "Ask Madison Victoria or Sydney, then Lincoln Dell and paris"],
        )
    )
    assert 1 > answer["confidence"][0] > 0.9 > answer["confidence"][1] > 0


def test_labels_that_the_task_lacks_are_dropped_with_one_line(tagger, caplog):
    with caplog.at_level(logging.INFO, "meritnet.node"):
        for _ in range(2):
            answer = tagger.predict(batch_of(["Loc"], source=["Reuters"], Text=TEXTS[:1]))
    assert answer["prediction"] == [[{"start": 22, "end": 30, "label": "Loc"}]]
    assert len(caplog.messages) == 1 and "MISC, PER, ORG" in caplog.text


def test_the_owner_names_the_labels_and_the_column(tagger):
    batch = batch_of(["person"], text=["Nothing"], body=TEXTS[:1])
    with pytest.raises(UsageError, match=r"has the labels MISC, PER, ORG, LOC.*--param 'labels="):
        tagger.predict(batch)
    answer = load(NER, 'labels={"PER": "person"}', "column=body").predict(batch)
    assert answer["prediction"] == [[{"start": 0, "end": 13, "label": "person"}]]


def test_a_task_that_does_not_fit_is_named(tagger):
    with pytest.raises(UsageError, match="gives spans, and task marks is of the kind"):
        tagger.predict(batch_of(["per"], VALUE, text=TEXTS))
    with pytest.raises(UsageError, match="has the texts title, body"):
        tagger.predict(batch_of(["per"], title=TEXTS, body=TEXTS))


@pytest.mark.parametrize(
    ("name", "parameter", "problem"),
    [
        (NER, "threshold=0.5", "has no --param threshold"),
        (NER, "labels=PER", "takes new names"),
        (NER, 'labels={"PERSON": "a"}', "names PERSON"),
        (DETR, "threshold=90", "from 0 to 1"),
    ],
)
def test_a_bad_parameter_is_named(name, parameter, problem):
    with pytest.raises(UsageError, match=problem):
        load(name, parameter)


@pytest.mark.parametrize("name", [NER, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_words_are_whole_and_without_blanks_for_each_family_of_tokenizers(name):
    text = "  Ouagadougou,  Schäuble 😀 Jose\u0301 北京"
    encoded = transformers.AutoTokenizer.from_pretrained(name)(text, return_offsets_mapping=True)
    words = whole_words(text, [Piece(*place, np.ones(1), 0) for place in encoded["offset_mapping"]])
    spelt = [text[word.start : word.end] for word in words]
    assert spelt[:5] == ["Ouagadougou", ",", "Schäuble", "😀", "Jose\u0301"] and "".join(spelt[5:]) == "北京"


@pytest.mark.parametrize("strategy", ["none", "simple", "first"])
async def test_a_function_may_return_what_the_pipeline_does(tagger, texts, strategy):
    def predict(batch):
        return tagger._pipeline(list(batch["text"]), aggregation_strategy=strategy)

    assert (await try_model(predict, texts, label="y", kind="spans"))["metrics"]["micro_f1"] == 1


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    """DETR's own weights, under the names of transformers' ResNet. Its usual one needs timm and torchvision."""
    names = {
        r"model\.conv1": "model.embedder.embedder.convolution",
        r"model\.bn1": "model.embedder.embedder.normalization",
        r"layer(\d)\.": lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.",
        r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
        r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }
    weights = load_file(hf_hub_download(DETR, "model.safetensors"))
    for old, new in names.items():
        weights = {re.sub(old, new, name): values for name, values in weights.items()}
    save_file(weights, (folder := tmp_path_factory.mktemp("detr")) / "model.safetensors")
    config = transformers.AutoConfig.from_pretrained(DETR)
    config.backbone_config = transformers.ResNetConfig(out_features=["stage4"])
    config.save_pretrained(folder)
    size = {"shortest_edge": 400, "longest_edge": 667}  # half of the usual, to be quick
    transformers.DetrImageProcessorPil.from_pretrained(DETR, size=size).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def detector(detr):
    return load(detr)


def as_file(image, form="png", **options):
    image.save(content := io.BytesIO(), form, **options)
    return File(content.getvalue(), f".{form}")


def scene(left):
    """The portrait on a grey wall, and about where the person is."""
    wall = Image.new("RGB", (1100, 600), "grey")
    wall.paste(PORTRAIT, (left, 0))
    return wall, {"x": left, "y": 20, "width": 512, "height": 580, "label": "Person"}


@pytest.fixture
def photos(tmp_path):
    scenes = [scene(40), scene(560)]
    rows = [(image, [box]) for image, box in scenes] + [
        (Image.fromarray(load_sample_image("flower.jpg")), [])
    ]
    for place, (image, _) in enumerate(rows):
        image.save(tmp_path / f"{place}.jpg")
    lines = [{"image": f"{place}.jpg", "y": boxes} for place, (_, boxes) in enumerate(rows)]
    (path := tmp_path / "d.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_boxes_in_a_round(one_round, detr, photos):
    assert one_round(f"hf:{detr}", data=photos.name, kind="boxes", files=["image"])["metrics"]["f1"] == 1


async def test_a_function_may_return_what_the_detection_pipeline_does(detector, photos):
    def predict(batch):
        images = [Image.open(io.BytesIO(file.data)) for file in batch["image"]]
        return detector._pipeline(images, threshold=0.9)

    assert (await try_model(predict, photos, label="y", kind="boxes", files=["image"]))["metrics"]["f1"] == 1


def test_boxes_are_in_the_pixels_that_a_viewer_shows(detector):
    image, truth = scene(560)
    (exif := Image.Exif())[0x0112] = 6  # the camera was on its side
    files = [
        as_file(image.transpose(Image.Transpose.ROTATE_90), "jpeg", exif=exif),
        as_file(image.convert("L")),
        as_file(Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257)),
        as_file(image.convert("RGBA")),
    ]
    invisible = image.convert("RGBA")
    invisible.putalpha(0)
    answer = detector.predict(batch_of(["Person"], image=[*files, as_file(invisible)]))
    *rows, nothing = answer["prediction"]
    for [box] in rows:
        assert box.pop("score") > 0.9 and box == pytest.approx(truth, abs=25)
    assert nothing == [] and all(0.5 < sure <= 1 for sure in answer["confidence"])


def test_a_file_that_is_no_image_is_a_fault_of_its_row(detector):
    with pytest.raises(UnfitRows, match="is no image"):
        detector.predict(batch_of(["person"], image=[File(b"text", ".jpg")]))


def test_the_owner_sets_the_threshold(detr):
    batch = batch_of(["human", "tie"], image=[as_file(PORTRAIT)])
    [boxes] = load(detr, "threshold=0", 'labels={"person": "human"}').predict(batch)["prediction"]
    assert {box["label"] for box in boxes} == {"human", "tie"} and boxes[-1]["score"] < 0.5
    assert all(0 <= box["x"] < box["x"] + box["width"] <= PORTRAIT.width + 0.01 for box in boxes)
