"""Hugging Face models. `transformers` is imported only when one is loaded."""

import logging
from pathlib import Path
from typing import Any

from meritnet.node.models.adapters.huggingface.classifier import Classifier
from meritnet.node.models.adapters.huggingface.detector import Detector
from meritnet.node.models.adapters.huggingface.generator import Generator
from meritnet.node.models.adapters.huggingface.tagger import Tagger
from meritnet.node.models.adapters.huggingface.writers import Reader, Transcriber
from meritnet.node.models.adapters.prompt import Prompt
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import listed, printable

log = logging.getLogger("meritnet.node")


def load_hugging_face(name: str, prompt: Path | None, parameters: dict[str, Any]) -> object:
    log.info("loading %s; the first time, it is downloaded", name)
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError:
        raise missing_extra("huggingface", "a Hugging Face model") from None
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        return _choose(name, config, prompt, parameters)
    except (OSError, ValueError, ImportError) as error:
        raise UsageError(f"cannot load hf:{name}: {printable(' '.join(str(error).split()))}") from None


def _choose(name: str, config: Any, prompt: Path | None, parameters: dict[str, Any]) -> object:
    import transformers

    head, family = "".join(config.architectures or ()), type(config)
    writes = any(word in head for word in ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration"))
    hears = "ForCTC" in head or (writes and family in transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING)
    if writes and not hears:
        return Generator(name, config, Prompt(prompt) if prompt else None, parameters)
    marker = (
        Tagger if "ForTokenClassification" in head else Detector if "ForObjectDetection" in head else None
    )
    if marker and not prompt:
        if unknown := parameters.keys() - marker.PARAMETERS:
            raise UsageError(f"hf:{name} has no --param {min(unknown)}; it has {listed(marker.PARAMETERS)}")
        return marker(name, config, parameters)
    if prompt or parameters:
        option = "--prompt" if prompt else "--param"
        raise UsageError(f"{option} is for a language model, and hf:{name} is a {head}")
    if hears:
        return Transcriber(name)
    if "ForQuestionAnswering" in head:
        return Reader(name)
    if "ForImageClassification" in head:
        return Classifier(name, config, "image")
    if "Classification" in head and family in transformers.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING:
        return Classifier(name, config, "audio")
    if "ForSequenceClassification" in head:
        return Classifier(name, config, "text")
    uses = "classify, mark spans, detect objects, answer questions, recognise speech or generate text"
    raise UsageError(f"hf:{name} is a {head or config.model_type}, and a node's model must {uses}")
