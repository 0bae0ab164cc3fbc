"""Several coordinators' weights as one, so that no minority of the stake can lift a node (Yuma Consensus)."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.records.signing import Record, timestamp, verify_record
from meritnet.protocol.text import short

DEFAULT_KAPPA = 0.51
DEFAULT_MAX_AGE = 3600.0
CLOCK_SKEW_SECONDS = 300  # a record from further ahead would never go stale
Row = Mapping[str, float]


def merge_weights(
    records: Iterable[Record],
    stakes: Mapping[str, float],
    as_of: datetime | str,
    *,
    network: str = "default",
    kappa: float = DEFAULT_KAPPA,
    max_age: float = DEFAULT_MAX_AGE,
) -> dict[str, Any]:
    """Merge each staked coordinator's latest whole, verified weights record. The same input gives the same output.

    A coordinator without one from the last `max_age` seconds counts as an empty row, and keeps its stake.
    """
    check_settings(stakes, kappa, max_age)
    moment = math.floor(_seconds(as_of))
    latest: dict[str, Record] = {}
    usable = [item for item in records if item.get("coordinator") in stakes and is_usable(item, network)]
    for record in sorted(usable, key=lambda record: (record["sequence"], record["hash"])):
        if _seconds(record["settled_at"]) <= moment + CLOCK_SKEW_SECONDS:
            latest[record["coordinator"]] = record
    ages = {party: moment - _seconds(record["settled_at"]) for party, record in latest.items()}
    rows = {party: latest[party]["weights"] for party, age in ages.items() if age <= max_age}
    exact = {party: _exact_decimal(stakes[party]) for party in sorted(stakes)}
    shares = {party: stake / sum(exact.values()) for party, stake in exact.items()}
    weights, trust = _merge({party: rows.get(party, {}) for party in shares}, shares, _exact_decimal(kappa))
    heard, reason = sum(shares[party] for party in rows), None
    if heard < _exact_decimal(kappa):
        quiet = ", ".join(short(party) for party in shares if party not in rows)
        lack = f"only {float(heard):.0%} of the stake has weights from the last {float(max_age):g} s"
        reason = f"{lack}, and {float(kappa):.0%} is needed; quiet: {quiet}"
    elif not weights:
        reason = f"no node is given weight by {float(kappa):.0%} of the stake"
    sequences = {party: latest[party]["sequence"] for party in shares if party in latest}
    return {
        "weights": weights,
        "trust": trust,
        "sequences": sequences,
        "as_of": timestamp(moment),
        "reason": reason,
    }


def check_settings(stakes: Mapping[str, float], kappa: float, max_age: float) -> None:
    if not stakes or not all(0 < stake < math.inf for stake in stakes.values()):
        raise UsageError("give each trusted coordinator a stake above 0")
    if not (0 < kappa <= 1 and max_age > 0):
        raise UsageError("kappa must be above 0 and at most 1, and the maximum age above 0")


def is_usable(record: Record, network: str) -> bool:
    try:
        verify_record(record, network)
        _seconds(record["settled_at"])
        weights = list(record["weights"].values())
        return not record.get("truncated") and min(weights, default=0) >= 0 and math.fsum(weights) <= 1 + 1e-9
    except (BadMessage, KeyError, TypeError, ValueError, AttributeError, OverflowError):
        return False


def _merge(
    rows: Mapping[str, Row], shares: Mapping[str, Fraction], kappa: Fraction
) -> tuple[dict[str, float], dict[str, float]]:
    agreed = {}
    for node in sorted({node for row in rows.values() for node in row}):
        held = Fraction()
        for party in sorted(rows, key=lambda party: -rows[party].get(node, 0)):
            held += shares[party]
            if held >= kappa:
                agreed[node] = rows[party].get(node, 0.0)
                break
    clipped = {
        party: {node: min(rows[party].get(node, 0.0), agreed[node]) for node in agreed} for party in rows
    }
    merged = {
        node: math.fsum(float(shares[party]) * clipped[party][node] for party in rows) for node in agreed
    }
    total = math.fsum(merged.values())
    ordered = sorted(merged, key=lambda node: -merged[node]) if total > 0 else []
    trust = {party: math.fsum(row.values()) for party, row in clipped.items()}
    return {node: merged[node] / total for node in ordered}, trust


def _exact_decimal(number: float) -> Fraction:
    """The decimal that was typed, so that 51 of 100 reaches 0.51. It may be a number from numpy."""
    return Fraction(str(number))


def _seconds(moment: datetime | str) -> float:
    parsed = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
