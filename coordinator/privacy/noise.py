"""The one place where OpenDP is called. It draws all noise and converts all budgets."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from meritnet.protocol.errors import missing_extra


@functools.cache
def _opendp() -> Any:
    try:
        import opendp.combinators
        import opendp.domains
        import opendp.measurements
        import opendp.metrics
        import opendp.mod
    except ImportError:
        raise missing_extra("privacy", "differential privacy") from None
    opendp.mod.enable_features("contrib")
    return opendp


def require() -> None:
    """Fail now, and not in the middle of a round, if OpenDP is not installed."""
    _opendp()


def _integers() -> Any:
    domains = _opendp().domains
    return domains.vector_domain(domains.atom_domain(T="i64"))


def _gaussian(scale: float) -> Any:
    dp = _opendp()
    return dp.measurements.make_gaussian(_integers(), dp.metrics.l2_distance(T="f64"), scale=scale)


def add_gaussian(values: Sequence[int], scale: float) -> list[int]:
    """Discrete Gaussian noise on each value."""
    return list(_gaussian(scale)(list(values)))


def add_laplace(values: Sequence[int], sensitivity: int, epsilon: float) -> list[int]:
    """Discrete Laplace noise that makes the values epsilon-private, given their L1 sensitivity."""
    dp = _opendp()
    scale = sensitivity / epsilon * (1 + 1e-12)
    mechanism = dp.measurements.make_laplace(_integers(), dp.metrics.l1_distance(T="i64"), scale=scale)
    assert mechanism.map(sensitivity) <= epsilon
    return list(mechanism(list(values)))


def gaussian_scale(sensitivity: float, rho: float) -> float:
    """The noise that makes a release of this L2 sensitivity rho-zCDP."""
    scale = sensitivity / math.sqrt(2 * rho) * (1 + 1e-12)
    assert _gaussian(scale).map(sensitivity) <= rho
    return scale


def epsilon_of(rho: float, delta: float) -> float:
    return float(_privacy_profile(rho).epsilon(delta)) if rho > 0 else 0.0


def _privacy_profile(rho: float) -> Any:
    """Its `delta` is a formula, but its `epsilon` is a search, which can take 60 ms."""
    return _opendp().combinators.make_zCDP_to_approxDP(_gaussian(1 / math.sqrt(2 * rho))).map(1.0)


@functools.lru_cache(maxsize=1024)
def rho_of(epsilon: float, delta: float) -> float:
    """The largest zCDP budget that stays within (epsilon, delta), to a few parts in a million."""
    # The textbook conversion is safe, and OpenDP's is at most a few times more generous.
    low = (math.sqrt(epsilon - math.log(delta)) - math.sqrt(-math.log(delta))) ** 2
    high = 4 * low
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if _privacy_profile(middle).delta(epsilon) <= delta else (low, middle)
    return low
