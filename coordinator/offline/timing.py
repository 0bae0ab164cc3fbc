"""`score --time`: the joint answer, as it could have been made at each moment."""

import logging

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.moments import advise_known_at, find_horizons, read_moments
from meritnet.coordinator.domain.labels import Moments, Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.coordinator.scoring.evaluation import Submissions
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.scoring.joint.timeline import Forecast, replay_consensus
from meritnet.protocol.errors import BadOption, UsageError

log = logging.getLogger("meritnet.score")


def moments_of(
    dataset: Dataset, rows: NDArray[np.intp], options: ScoreOptions, has_prices: bool
) -> Moments | None:
    if options.time is None:
        if options.known_at:
            raise BadOption("known_at", "needs --time, the column that says when each forecast was made")
        return None
    if has_prices:
        raise BadOption("prices", "cannot go with --time, since routes would be chosen by later labels")
    table = dataset.table
    time = table.find(options.time, "time")
    known_at = options.known_at and table.find(options.known_at, "known_at")
    if not known_at and (column := find_horizons(table, time)):
        raise UsageError(advise_known_at(column, time, "--known-at {}"))
    return read_moments(table, time, known_at or None, dataset.labels).take(rows)


def forecast_of(rules: Rules, truth: Truth, submissions: Submissions, moments: Moments) -> Forecast | None:
    if sum(one.predictions is not None for one in submissions.values()) < 2:
        return None
    try:
        found = replay_consensus(rules, truth, np.arange(len(truth.labels)), submissions, moments)
    except NUMERIC_ERRORS as error:
        log.warning("the joint answer could not be computed: %r", error)
        return None
    return Forecast.of(found.joint, found.voters)
