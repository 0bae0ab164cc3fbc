"""From merit to shares of the reward."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.copies import Group

# Weights are whole multiples of this, so that their sum is exact in any order and language.
GRAIN = 2.0**-52


@dataclass(frozen=True)
class Allocation:
    threshold: float
    weights: dict[str, float] = field(default_factory=dict)
    paid_share: float = 0.0
    outranked: frozenset[str] = frozenset()
    capped: frozenset[str] = frozenset()


def allocate(
    merits: Mapping[str, float],
    threshold: float,
    rules: Rules,
    groups: Sequence[Group] = (),
    contributions: Mapping[str, float] | None = None,
    suspended: Set[str] = frozenset(),
) -> Allocation:
    """A group of duplicates counts as its best member, and splits that share by its `parts`.

    `contributions` take the place of the merits between the groups. A group pools its members' ones.
    A group loses the parts of its `suspended` members, or a second key would go on earning for the first.
    """
    grouped = {node for group in groups for node in group.parts}
    members: dict[str, Mapping[str, float]] = {
        node: {node: merit} for node, merit in merits.items() if merit > 0 and node not in grouped
    }
    members |= {min(one.parts, key=lambda node: (-merits[node], node)): one.parts for one in groups}
    stakes = {node: 1.0 if rules.stakes is None else rules.stakes.get(node, 0.0) for node in members}
    staked, worth = [node for node in members if stakes[node] > 0], merits
    if contributions is not None:
        worth = {node: math.fsum(contributions.get(one, 0.0) for one in members[node]) for node in staked}
    if suspended:
        kept = {node: _share_kept(members[node], suspended) for node in staked}
        merits, worth = ({node: whole[node] * kept[node] for node in staked} for whole in (merits, worth))
        members = {
            node: {one: members[node][one] for one in members[node].keys() - suspended} for node in staked
        }
    ranked = sorted((node for node in staked if worth[node] > 0), key=lambda node: (-worth[node], node))
    if not ranked:
        return Allocation(threshold)
    total = math.fsum(merits[node] for node in staked)
    paid_share = min(1.0, total / threshold) if threshold > 0 else 1.0
    paid = ranked[: rules.top]
    # In logarithms, since a high power of a small merit underflows.
    claims = {node: math.log(stakes[node]) + rules.power * math.log(worth[node]) for node in paid}
    shares, capped = _split(paid_share, claims, rules.max_weight or 1.0)
    weights: dict[str, float] = {}
    for leader, share in shares.items():
        together = math.fsum(members[leader].values())
        weights |= {node: share * (part / together) for node, part in members[leader].items() if part}

    def with_members(leaders: Iterable[str]) -> frozenset[str]:
        return frozenset(node for leader in leaders for node in members[leader])

    outranked = with_members(ranked[len(paid) :])
    return Allocation(threshold, to_grain(weights), paid_share, outranked, with_members(capped))


def _share_kept(parts: Mapping[str, float], suspended: Set[str]) -> float:
    return math.fsum(parts[node] for node in parts.keys() - suspended) / math.fsum(parts.values())


def to_grain(shares: Mapping[str, float]) -> dict[str, float]:
    """Round down so that the sum is at most 1, exactly."""
    grains = {node: int(share / GRAIN) for node, share in shares.items()}
    total, whole = sum(grains.values()), int(1 / GRAIN)
    return {node: count * whole // max(total, whole) * GRAIN for node, count in grains.items()}


def _split(
    amount: float, log_claims: Mapping[str, float], cap: float
) -> tuple[dict[str, float], frozenset[str]]:
    """In proportion to the claims, with what passes `cap` going to the others."""
    remaining, capped = dict(log_claims), set[str]()
    while remaining:
        largest = max(remaining.values())
        claims = {node: math.exp(claim - largest) for node, claim in remaining.items()}
        scale = max(0.0, amount - cap * len(capped)) / math.fsum(claims.values())
        over = {node for node, claim in claims.items() if claim * scale > cap}
        if not over:
            shares = {node: claim * scale for node, claim in claims.items()}
            return dict.fromkeys(capped, cap) | shares, frozenset(capped)
        capped |= over
        remaining = {node: claim for node, claim in remaining.items() if node not in over}
    return dict.fromkeys(capped, cap), frozenset(capped)


def overall_weights(tasks: Sequence[tuple[int, Mapping[str, float]]]) -> dict[str, float]:
    """The mean of several tasks' weights, each given with its reward. The largest weight comes first."""
    total = sum(reward for reward, _ in tasks)
    parts: dict[str, list[float]] = defaultdict(list)
    for reward, weights in tasks:
        share = reward / total if total else 1 / len(tasks)
        for node, weight in weights.items():
            parts[node].append(share * weight)
    merged = to_grain({node: math.fsum(shares) for node, shares in parts.items()})
    ranked = sorted(merged, key=lambda node: (-merged[node], node))
    return {node: merged[node] for node in ranked if merged[node]}
