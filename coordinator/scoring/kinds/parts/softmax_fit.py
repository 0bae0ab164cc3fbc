"""Logistic regression over several choices, with one weight for each feature and none below 0."""

import numpy as np

from meritnet.protocol.wire.columns import Array

MOST_STEPS = 30
SETTLED = 0.05  # a smaller gain in the log-likelihood changes no answer to speak of
UNLIKELY = 0.003  # a choice below this is left out of the curvature, which only sets the size of a step


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def fit_softmax(
    features: Array, chosen: Array, start: Array, penalty: float, offsets: Array | float = 0.0
) -> Array:
    """The weights w that make `chosen` likeliest under softmax(offsets + features @ w), less penalty * |w - start|².

    `features` are by row, choice and feature. Each of Newton's steps is a non-negative least squares problem.
    """
    from scipy import linalg, optimize

    rows, flat = np.arange(len(chosen)), features.reshape(-1, len(start))
    observed = features[rows, chosen].sum(axis=0, dtype=np.float64)

    def evaluate(weights: Array) -> tuple[Array, float]:
        chances = softmax((flat @ weights.astype(flat.dtype)).reshape(features.shape[:2]) + offsets)
        surprise = -np.log(chances[rows, chosen] + 1e-30).sum(dtype=np.float64)
        return chances.astype(flat.dtype), float(surprise + penalty * np.square(weights - start).sum())

    weights, (chances, loss) = start, evaluate(start)
    for _ in range(MOST_STEPS):
        means = np.matmul(chances[:, None], features)[:, 0]
        likely = np.nonzero(chances > UNLIKELY)
        centred = (features[likely] - means[likely[0]]) * np.sqrt(chances[likely])[:, None]
        curvature = centred.T @ centred + 2 * penalty * np.eye(len(start))
        slope = means.sum(axis=0, dtype=np.float64) - observed + 2 * penalty * (weights - start)
        factor = linalg.cholesky(curvature)
        aim = linalg.solve_triangular(factor, curvature @ weights - slope, trans="T")
        step = optimize.nnls(factor, aim, maxiter=100 * len(start))[0] - weights
        while (tried := evaluate(weights + step))[1] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        weights, gain, (chances, loss) = weights + step, loss - tried[1], tried
        if not gain > SETTLED:
            break
    return weights
