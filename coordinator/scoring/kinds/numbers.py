"""What the kinds whose labels are numbers have in common: they may be scored on another scale."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from meritnet.coordinator.scoring.kinds.base import Kind, Setting
from meritnet.coordinator.scoring.kinds.parts import transforms
from meritnet.coordinator.scoring.kinds.parts.transforms import TRANSFORMS, TransformName
from meritnet.protocol.wire.encoding import digest, pack


@dataclass
class NumberKind(Kind):
    transform: Annotated[TransformName | None, Setting(TransformName)] = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        """Call this last, once the plain parts are made."""
        if self.transform is None:
            return
        transform = TRANSFORMS[self.transform]
        self.labels = transforms.TransformedLabels(self.labels, transform)
        self.answers = transforms.TransformedAnswers(self.form, self.answers, transform)
        self.metrics = transforms.TransformedMetrics(self.metrics, transform)
        self.sampler = transforms.TransformedSampler(self.sampler, transform)
        self.voting = transforms.TransformedVoting(self.voting, transform, self.form.column_names)
        self.uncertainty = transforms.TransformedUncertainty(self.uncertainty, transform)

    @cached_property
    def layout(self) -> str:
        """Errors on one scale say nothing about those on another."""
        plain = super().layout
        return digest(pack([plain, self.transform]))[:16] if self.transform else plain

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in super().settings().items() if value is not None}

    def describe_settings(self) -> list[str]:
        return [f"labels and answers are scored after {self.transform}"] if self.transform else []
