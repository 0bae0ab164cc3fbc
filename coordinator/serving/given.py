"""The answers behind one request's joint answer. They are kept until labels come that can judge them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers


@dataclass(frozen=True)
class Given:
    nodes: list[str]  # the first is NETWORK, with the joint answer
    answers: NodeAnswers  # a node has gaps on the rows that it was not asked about
    needed: NDArray[np.intp]  # for each row, the last stage that its doubt called for

    def of_rows(self, rows: NDArray[np.intp] | slice) -> "Given":
        return Given(self.nodes, self.answers.of_rows(rows), self.needed[rows])
