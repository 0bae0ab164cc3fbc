"""A pretrained classifier. It answers POSITIVE or NEGATIVE, and letter case does not matter in a class."""

from transformers import pipeline

classify = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")


def predict(batch):
    texts = [text or "" for text in batch["review"]]
    return [answer["label"] for answer in classify(texts, truncation=True, batch_size=16)]
