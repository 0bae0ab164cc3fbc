"""A task with no labels: each node is measured against what the others say."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_PEERS = 2


def common_answer(answers: NDArray[Any], classes: int | None) -> NDArray[Any]:
    """`answers` has a row for each node."""
    common: NDArray[Any] = (
        np.median(answers, axis=0) if classes is None else count_votes(answers, classes).argmax(axis=1)
    )
    return common


def others_answers(answers: NDArray[Any], classes: int | None) -> Iterator[NDArray[Any]]:
    """For each node in turn, the plurality or median of all the others."""
    rows = np.arange(answers.shape[1])
    if classes is not None:
        votes = count_votes(answers, classes)
        for own in answers:
            known = own >= 0
            votes[rows[known], own[known]] -= 1
            yield votes.argmax(axis=1)
            votes[rows[known], own[known]] += 1
        return
    ordered = np.sort(answers, axis=0)
    middles = ((len(answers) - 2) // 2, (len(answers) - 1) // 2)
    for own in answers:
        low, high = (ordered[place + (own <= ordered[place]), rows] for place in middles)
        yield (low + high) / 2


def count_votes(answers: NDArray[Any], classes: int) -> NDArray[np.int32]:
    """Rows by classes. A class that does not exist gets no vote."""
    votes = np.zeros((answers.shape[1], classes + 1), np.int32)
    for own in answers:
        votes[np.arange(len(own)), own] += 1
    return votes[:, :classes]
