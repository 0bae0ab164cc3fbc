"""From weights to whole units, exactly."""

from collections.abc import Mapping

_REST = (True, "")  # sorts after every node, so that a tie goes to a node


def split_reward(reward: int, weights: Mapping[str, float]) -> tuple[dict[str, int], int]:
    """Payouts and the unallocated rest, by largest remainder with ties broken by id."""
    ratios = {node: weight.as_integer_ratio() for node, weight in weights.items()}
    whole = max((denominator for _, denominator in ratios.values()), default=1)  # all are powers of two
    parts = {(False, node): top * (whole // bottom) for node, (top, bottom) in ratios.items()}
    parts[_REST] = whole - sum(parts.values())
    if min(parts.values()) < 0:
        raise ValueError("weights must be non-negative and sum to at most 1")
    quotas = {key: divmod(part * reward, whole) for key, part in parts.items()}
    units = {key: quota for key, (quota, _) in quotas.items()}
    for key in sorted(quotas, key=lambda key: (-quotas[key][1], key))[: reward - sum(units.values())]:
        units[key] += 1
    unallocated = units.pop(_REST)
    return {node: amount for (_, node), amount in units.items()}, unallocated
