"""Pretrained models, each joined to a running network."""

import io
import wave

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image

from tests.support.data import write_csv
from tests.support.processes import wait_for

SENTIMENT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = ["A wonderful film.", "A dull waste of time.", "I loved it. " * 500, "Awful acting."]


@pytest.mark.parametrize("classes", [("positive", "negative"), (1, 0)])
def test_text(one_round, tmp_path, classes):
    write_csv(tmp_path / "data.csv", ["review", "y"], zip(REVIEWS, classes * 2, strict=True))
    assert one_round(SENTIMENT)["metrics"]["accuracy"] == 1


def test_labels_that_do_not_match_are_named(processes, tmp_path):
    write_csv(tmp_path / "data.csv", ["review", "y"], zip(REVIEWS, ["up", "down"] * 2, strict=True))
    err = processes.meritnet("node", SENTIMENT, "--try", "data.csv", "--label", "y").ends(1).err
    assert "no label for the classes down, up; its labels are NEGATIVE, POSITIVE" in err


def test_zero_shot(one_round, tmp_path):
    rows = [("The striker scored twice.", "sport"), ("Fry the onions in butter.", "cooking")]
    write_csv(tmp_path / "data.csv", ["text", "y"], rows)
    assert one_round("hf:facebook/bart-large-mnli")["metrics"]["accuracy"] == 1


def test_images_in_class_folders(one_round, tmp_path):
    for name, photo in (("daisy", "flower.jpg"), ("palace", "china.jpg")):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        image = Image.fromarray(load_sample_image(photo))
        image.save(folder / "a.jpg")
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / "b.png")
    assert one_round("hf:microsoft/resnet-50", data="photos", label=None)["metrics"]["accuracy"] == 1


def test_audio_from_a_folder_of_the_owners_own(one_round, tmp_path):
    random, rate = np.random.default_rng(0), 16_000
    pitches = random.normal([300, 3000] * 16, 20)
    clips = 0.5 * np.sin(2 * np.pi * pitches[:, None] * np.arange(4000) / rate)
    layers = {"conv_dim": [16, 16], "conv_stride": [5, 4], "conv_kernel": [10, 4], "num_hidden_layers": 1}
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "mask_time_prob": 0}
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(**layers, **sizes, id2label={0: "low", 1: "high"})
    model = transformers.Wav2Vec2ForSequenceClassification(config)
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(40):
        optimizer.zero_grad()
        model(torch.tensor(clips, dtype=torch.float32), labels=torch.tensor([0, 1] * 16)).loss.backward()
        optimizer.step()
    model.save_pretrained(tmp_path / "pitch")
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(tmp_path / "pitch")

    def as_wav(clip):
        with wave.open(content := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes((clip * 32767).astype(np.int16).tobytes())
        return {"bytes": content.getvalue(), "path": "clip.wav"}

    pl.DataFrame({"audio": list(map(as_wav, clips)), "y": ["low", "high"] * 16}).write_parquet(
        tmp_path / "d.parquet"
    )
    assert one_round("hf:pitch", data="d.parquet")["metrics"]["accuracy"] == 1


def test_probabilities(one_round, tmp_path):
    write_csv(tmp_path / "data.csv", ["review", "y"], zip(REVIEWS, ["positive", "negative"] * 2, strict=True))
    assert (
        0
        < one_round(SENTIMENT, kind="probability", classes=["positive", "negative"])["metrics"]["brier"]
        < 0.05
    )


def test_question_answering(one_round, tmp_path):
    context = "It rained all week. " * 150 + "The bridge was built in 1932 by a firm from Leeds."
    rows = [(context, "When was the bridge built?", "1932"), (context, "Where was the firm from?", "Leeds")]
    write_csv(tmp_path / "data.csv", ["passage", "query", "y"], rows)
    assert (
        one_round("hf:distilbert/distilbert-base-cased-distilled-squad", kind="text")["metrics"][
            "exact_match"
        ]
        == 1
    )


@pytest.mark.parametrize(
    ("name", "kind", "metric"),
    [
        ("google/flan-t5-small", "text", "exact_match"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "classification", "accuracy"),
    ],
)
def test_text_generation(one_round, tmp_path, name, kind, metric):
    rows = [("The cat is black.", "black"), ("The very old barn is red.", "red")]
    write_csv(tmp_path / "data.csv", ["text", "y"], rows)
    (tmp_path / "prompt.txt").write_text("{text} What is its color?")
    assert one_round(f"hf:{name}", "--prompt", "prompt.txt", kind=kind)["metrics"][metric] == 1


@pytest.mark.parametrize(
    ("name", "metric", "low", "high"), [("speech", "wer", 0, 0.4), ("sentiment", "accuracy", 0.8, 1)]
)
def test_an_example(example, name, metric, low, high):
    coordinator = example(name)
    [line] = wait_for(lambda: coordinator.records, lambda: coordinator.err, 800)[0]["nodes"]
    assert low <= line["metrics"][metric] <= high and line["payout"] == 1_000_000


@pytest.mark.parametrize("family", ["Bert", "Roberta"])
def test_long_text_for_a_tokenizer_without_a_limit_and_labels_without_names(processes, tmp_path, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT[3:], model_max_length=int(1e30))
    sizes = {
        "hidden_size": 8,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": 34,
    }
    config = getattr(transformers, f"{family}Config")(**sizes)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    list(model.parameters())[-1].data = torch.tensor([9.0, -9.0])  # it always answers LABEL_0
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "small")
    write_csv(tmp_path / "data.csv", ["review", "y"], zip(REVIEWS, ["up", "up", "up", "down"], strict=True))
    options = "--try", "data.csv", "--label", "y", "--class-order", "up,down"
    assert "accuracy 0.750" in processes.meritnet("node", "hf:small", *options).ends().out
