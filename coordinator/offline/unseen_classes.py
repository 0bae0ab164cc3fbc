"""Few labels need not show every class. The consensus must still be able to answer the others."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.scoring.evaluation import Submissions, valid_answers
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.protocol.wire.classes import UNKNOWN, ClassName, class_key


def unseen_classes(kind: Kind, truth: Truth, submissions: Submissions) -> list[ClassName]:
    """Answers that are no label, but that most files give to some unlabelled row.

    One that they also give to a labelled row is their word for "no answer". And where no class has just one
    label, the labels have most likely shown them all.
    """
    labelled = has_label(truth.labels)
    if kind.answers.gap != UNKNOWN or 1 not in np.bincount(truth.labels[labelled]):
        return []
    spellings: dict[str, ClassName] = {}
    votes: Counter[tuple[int, str]] = Counter()
    files = 0
    for node, codes in valid_answers(kind, len(labelled), submissions.values()):
        given: NDArray[np.object_] = np.asarray(submissions[node].predictions, object).ravel()
        files += 1
        for row in np.flatnonzero(codes == UNKNOWN).tolist():
            if isinstance(value := given[row], ClassName) and value == value and (key := class_key(value)):
                votes[row, key] += 1
                spellings.setdefault(key, int(value) if isinstance(value, float) else value)
    common = [place for place, count in votes.items() if 2 * count > files]
    keys = {key for _, key in common} - {key for row, key in common if labelled[row]}
    return [spellings[key] for key in sorted(keys)]
