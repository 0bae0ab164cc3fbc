"""Work, the rows without a label: the consensus on them, and when a row is finished.

Until then, its latest answer is held in the ledger.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.ledger import Ledger, LedgerProxy, Part, WorkRow
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.consensus_file import consensus_lines
from meritnet.coordinator.rounds.history import History
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.scoring.joint.consensus import Consensus, find_consensus
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, latest_rounds
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS, best_earners
from meritnet.coordinator.scoring.joint.timeline import Forecast
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.pay.standings import Standings

MAX_ASKS = 3


@dataclass(frozen=True)
class VotedWork:
    closed: ClosedRound
    consensus: Consensus
    keys: Keys
    lines: list[str]  # of CSV, one for each key
    forecast: Forecast | None


def vote_on_work(
    closed: ClosedRound,
    waiting: Sequence[tuple[ClosedRound, Truth]],
    history: History,
    standings: Standings,
    proxy: LedgerProxy,
) -> VotedWork:
    """A job. `waiting` are earlier rounds that have not settled, newest first, with the labels that have come."""
    stored, rules, work = closed.stored, closed.rules, np.array(closed.settings.work, np.intp)
    kind, rows = kind_of(rules), stored.announced.rows
    truth = closed.known_before(
        closed.moment, proxy.call(lambda ledger: ledger.rounds.committed_truth(stored))
    )
    disputed = proxy.call(lambda ledger: ledger.work.keys(stored.task, finished=False))
    answers = stored_submissions(proxy, stored)
    consensus, whole = Consensus.blank(kind, len(work)), Consensus.blank(kind, rows)
    # At the end of its data a replay settles all rounds, and more rows may be added after that.
    settled = (one for one in history.labelled if one.known_at is None or one.known_at < closed.moment)
    try:
        partly = (
            LabelledRound.unjudged(one.rules, known, stored_submissions(proxy, one.stored))
            for one, known in waiting
            if len(known.scored_labels)
        )
        earlier = latest_rounds(chain(filter(None, partly), settled))
        earners = best_earners(standings, answers)
        if len(work):
            consensus = find_consensus(rules, truth, work, answers, earlier, disputed, earners)
        if closed.settings.forecasts:
            hidden = Truth(kind.labels.blank(rows))
            whole = find_consensus(rules, hidden, np.arange(rows), answers, earlier, earners=earners)
    except NUMERIC_ERRORS as error:
        log_joint_error(stored.task, stored.number, error)
    ids = [closed.settings.ids[row] for row in closed.settings.work]
    lines = list(consensus_lines(consensus, ids, kind, stored.number))
    forecast = Forecast.of(whole.joint, whole.voters) if closed.settings.forecasts else None
    return VotedWork(closed, consensus, truth.row_keys[work], lines, forecast)


def record_work(ledger: Ledger, voted: VotedWork) -> Keys:
    """Stores the consensus and queues its lines, in one transaction. Returns the keys of the finished rows."""
    stored, settings, consensus = voted.closed.stored, voted.closed.settings, voted.consensus
    rows, ready = [], []
    with ledger.transaction():
        if voted.forecast:
            ledger.rounds.put_parts(stored, {Part.FORECAST: voted.forecast.dump()})
        if not settings.work:
            return voted.keys
        ledger.rounds.put_parts(stored, {Part.CONSENSUS: consensus.summary(stored.reused).dump()})
        if settings.asks_again and not consensus.voters:
            return voted.keys[:0]
        earlier = ledger.work.find(stored.task, voted.keys)
        for before, line, is_agreed in zip(earlier, voted.lines, consensus.agreed.tolist(), strict=True):
            asks, was_finished = (before.asks + 1, before.held is None) if before else (1, False)
            is_finished = was_finished or is_agreed or not settings.asks_again or asks >= MAX_ASKS
            rows.append(WorkRow(asks, None if is_finished else line))
            if is_finished and not was_finished:
                ready.append(line)
        ledger.work.put(stored.task, voted.keys, rows)
        if ready and settings.writes_consensus:
            ledger.work.add_delivery(stored.task, "".join(ready).encode())
    return voted.keys[[row.held is None for row in rows]]


def finish_held_work(ledger: Ledger, task: str, write: bool) -> Keys:
    """Let every row that reached no agreement keep its latest answer. Returns their keys."""
    keys = ledger.work.keys(task, finished=False)
    rows = list(filter(None, ledger.work.find(task, keys)))
    with ledger.transaction():
        ledger.work.put(task, keys, [WorkRow(row.asks, None) for row in rows])
        if rows and write:
            ledger.work.add_delivery(task, "".join(row.held or "" for row in rows).encode())
    return keys
