"""A model that finds objects, and so marks boxes in an image."""

from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.huggingface.inputs import as_image, media
from meritnet.node.models.adapters.huggingface.labels import Labels, read_renames
from meritnet.node.models.confidence import CONFIDENCE, PREDICTION
from meritnet.node.models.marks import Mark, box_of
from meritnet.node.models.threads import FairLock
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.classes import ClassName

# These are trained with a tenth of the weight on "no object", so their score 0.9 means about even odds.
EVEN_ODDS = {"detr": 0.9, "table-transformer": 0.9, "yolos": 0.9}


class Detector:
    """The pipeline's own answer is cut to whole pixels, and may reach beyond the image."""

    PARAMETERS = ("labels", "threshold")

    def __init__(self, name: str, config: Any, parameters: dict[str, Any]) -> None:
        import transformers

        self._even_odds = EVEN_ODDS.get(config.model_type, 0.5)
        threshold = self._even_odds if parameters.get("threshold") is None else parameters["threshold"]
        if type(threshold) not in (int, float) or not 0 <= threshold <= 1:
            raise UsageError("--param threshold must be a number from 0 to 1")
        renames = read_renames(parameters.get("labels"), config.id2label.values(), name)
        self._names = {index: renames.get(label, label) for index, label in sorted(config.id2label.items())}
        self._labels = Labels(name, "boxes", (label for label in self._names.values() if label != "N/A"))
        self._name, self._threshold, self._lock = name, threshold, FairLock()
        self._pipeline: Any = transformers.pipeline("object-detection", name, trust_remote_code=False)

    def predict(self, batch: Batch) -> dict[str, list[Any]]:
        classes = self._labels.for_task(batch)
        rows = [self._boxes(as_image(entry), classes) for entry in media(batch, self._name, "image")]
        sent = [[box for box in row if box["score"] >= self._threshold][: limits.MAX_MARKS] for row in rows]
        return {PREDICTION: sent, CONFIDENCE: list(map(self._confidence, rows, map(len, sent)))}

    def _confidence(self, boxes: list[Mark], sent: int) -> float:
        """The chance that each box that is sent is an object, and that no other one is."""
        scores = np.array([box["score"] for box in boxes])
        yes, no = scores * (1 - self._even_odds), (1 - scores) * self._even_odds
        return float(np.prod(np.r_[yes[:sent], no[sent:]] / (yes + no)))

    def _boxes(self, image: Any, classes: dict[str, ClassName]) -> list[Mark]:
        """All that the model considers, the surest first."""
        import torch

        pipeline, processor = self._pipeline, self._pipeline.image_processor
        with self._lock, torch.inference_mode():
            inputs = processor(images=[image], return_tensors="pt").to(pipeline.dtype).to(pipeline.device)
            outputs = pipeline.model(**inputs)
            [found] = processor.post_process_object_detection(outputs, 0, [(image.height, image.width)])
        corners = np.array(found["boxes"].tolist()).reshape(-1, 4).clip(0, image.size * 2).round(2).tolist()
        labels = [self._names.get(index, "") for index in found["labels"].tolist()]
        boxes = [
            {key: round(size, 2) for key, size in box_of(*place).items()}
            | {"label": classes[label], "score": round(score, 6)}
            for place, label, score in zip(corners, labels, found["scores"].tolist(), strict=True)
            if label in classes and place[0] < place[2] and place[1] < place[3]
        ]
        return sorted(boxes, key=lambda box: -box["score"])
