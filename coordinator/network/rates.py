"""Token buckets."""

from collections import OrderedDict
from collections.abc import Hashable


class RateLimit:
    """One bucket for each of up to `keys` keys; the longest unused makes way for a new one."""

    def __init__(self, per_second: float, burst: float, keys: int = 1) -> None:
        self._per_second = per_second
        self._burst = burst
        self._keys = keys
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def allow(self, now: float, key: Hashable = None, cost: float = 1) -> bool:
        tokens, then = self._buckets.pop(key, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._per_second)
        allowed = tokens >= cost
        self._buckets[key] = (tokens - allowed * cost, now)
        if len(self._buckets) > self._keys:
            self._buckets.popitem(last=False)
        return allowed
