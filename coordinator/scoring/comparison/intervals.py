"""From a metric's value and variance to an interval that stays within what the metric can be."""

import math
from collections.abc import Callable

from scipy.special import ndtri, stdtrit

from meritnet.coordinator.scoring.comparison.blocks import Blocks
from meritnet.coordinator.scoring.kinds.parts.metrics import Metric

ALPHA = 0.05
NORMAL_REACH = float(ndtri(1 - ALPHA / 2))
SKEW, FEW_UNITS = 2.3, 10  # found by simulation, with normal errors
NO_VARIANCE = 1e-24  # of a share; rounding leaves this much


def interval(
    metric: Metric,
    value: float,
    variance: float,
    freedom: float,
    blocks: Blocks,
    is_unbounded: bool,
    rows_behind: Callable[[], float],
) -> list[float] | None:
    """None if one unit is all there is, or the numbers overflow.

    `rows_behind` says on how many rows a share rests, for when its own variance cannot show that.
    """
    if blocks.units < 2 or not math.isfinite(variance):
        return None
    # Metrics are skewed, which matters with few clusters. One degree of freedom is given up for that.
    reach = float(stdtrit(freedom - 1 if freedom >= 3 else freedom, 1 - ALPHA / 2))
    margin = reach * math.sqrt(variance)
    if metric.is_loss and (value > 0 or is_unbounded):
        low, high = _by_ratio(value, margin)
        if is_unbounded and value > 0:  # a few clusters may well lack the rare bad one
            high += margin * min(1.0, SKEW * margin / value) * min(1.0, FEW_UNITS / blocks.freedom)
    elif metric.error_shown_as or not 0 <= value <= 1:  # 1 less a ratio of losses, such as r2
        high, low = (1 - end for end in _by_ratio(1 - value, margin))
    elif variance < NO_VARIANCE or value in (0, 1):  # such as with no error, which does not prove perfection
        low, high = _wilson(value, min(blocks.freedom + 1, rows_behind()), NORMAL_REACH)
    else:
        rows = value * (1 - value) / variance  # independent ones, each right or wrong, would vary as much
        is_count = blocks.units == blocks.rows and math.isclose(rows, blocks.rows - 1)
        low, high = _wilson(value, blocks.rows, NORMAL_REACH) if is_count else _wilson(value, rows, reach)
    return [min(low, value), max(high, value)] if math.isfinite(high - low) else None


def _wilson(share: float, rows: float, reach: float) -> tuple[float, float]:
    if not rows:
        return 0.0, 1.0
    extra = reach**2 / rows
    middle, half = share + extra / 2, math.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return max(0.0, (middle - half) / (1 + extra)), min(1.0, (middle + half) / (1 + extra))


def _by_ratio(loss: float, margin: float) -> tuple[float, float]:
    """Even on a log scale, since a sample that lacks the rare large losses also looks too steady."""
    if loss <= 0:
        return loss - margin, loss + margin
    factor = math.exp(min(margin / loss, 1.0)) * max(margin / loss, 1.0)  # beyond 1 it would explode
    return loss / factor if margin < loss else 0.0, loss * factor
