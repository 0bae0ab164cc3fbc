"""What a model's answers would cost the bank."""

import numpy as np

REVIEW, MISSED_FRAUD = 1, 20


def cost(labels, answers):
    is_reviewed = answers[:, 1] * MISSED_FRAUD > REVIEW
    return np.where(is_reviewed, REVIEW, MISSED_FRAUD * labels)
