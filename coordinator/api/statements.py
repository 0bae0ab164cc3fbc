"""`payouts`."""

import logging
import time
from datetime import UTC, date, datetime
from typing import Any

from meritnet.coordinator.audit.statement import check_range, owed, results_in_period
from meritnet.coordinator.config.file import ConfigSource, as_config
from meritnet.coordinator.config.members import load_members
from meritnet.coordinator.runtime.watermark import ledger_lag
from meritnet.protocol.errors import BadOption
from meritnet.protocol.text import counted, quoted

log = logging.getLogger("meritnet.accounts")

When = str | date | datetime | None


def payouts(
    config: ConfigSource,
    *,
    since: When = None,
    until: When = None,
    start: int | None = None,
    end: int | None = None,
    by_task: bool = False,
) -> list[dict[str, Any]]:
    """What each node is owed, largest first: its `id`, `name`, `account` and `payout`, and with `by_task` the
    `task`.

    `config` is what `Coordinator` takes, and that coordinator may be running. `since` and `until` are dates or
    times, in UTC unless they have an offset, and `until` is the first moment that is left out. `start` and `end`
    are the numbers of the first and the last result. Adjacent periods add up exactly.
    """
    settings, (first, last) = as_config(config), as_period(since, until)
    members = load_members(settings.members_table) if settings.members_table else None
    with settings.ledger_location.read() as ledger:
        if lag := ledger_lag(settings, ledger):
            log.warning("%s, so a statement from it may lack later results", lag)
        with ledger.transaction():
            sequences = check_range(ledger, start, end)
            if first or last:
                period = results_in_period(ledger, first, last)
                sequences = range(max(sequences.start, period.start), min(sequences.stop, period.stop))
            rows = owed(ledger, sequences, members, by_task)
            pending = ledger.fees.pending_units() if sequences.stop > ledger.results.latest() else 0
    if last and last.timestamp() > time.time():
        log.warning("this period is not over yet, so a later statement for it may have more")
    covered = f"results {sequences[0]} to {sequences[-1]}" if sequences else "no results"
    total, following = f"{sum(row.payout for row in rows):,}", max(sequences.start, sequences.stop)
    log.info("%s: %s units; the next statement starts with --start %d", covered, total, following)
    if pending:
        later = "a running coordinator publishes them within a minute, for a later statement"
        log.warning("fees of %s are earned, and in no result yet; %s", counted(pending, "unit"), later)
    return [row.to_record() for row in rows]


def as_period(since: When, until: When) -> tuple[datetime | None, datetime | None]:
    first, last = as_moment(since, "since"), as_moment(until, "until")
    if first and last and first >= last:
        raise BadOption("until", "must be later than the start of the period, since it is itself left out")
    return first, last


def as_moment(value: When, name: str) -> datetime | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except (ValueError, TypeError):
        raise BadOption(name, f"must be a date such as 2030-01-31, not {quoted(value)}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
