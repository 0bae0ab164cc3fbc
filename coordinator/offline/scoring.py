"""Tables or arrays of predictions, scored as one round."""

import logging
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.offline.comparing import RowSets, with_comparison
from meritnet.coordinator.offline.loading import load, submissions_of, with_classes
from meritnet.coordinator.offline.options import ScoreOptions, as_one_round
from meritnet.coordinator.offline.pricing import Pricing
from meritnet.coordinator.offline.timing import forecast_of, moments_of
from meritnet.coordinator.offline.unseen_classes import unseen_classes
from meritnet.coordinator.rounds.consensus_file import consensus_columns, consensus_lines
from meritnet.coordinator.scoring.baseline import with_gaps_filled
from meritnet.coordinator.scoring.evaluation import Submission, evaluator
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.joint.timeline import replay_consensus
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.scorer import Scorer, scorer_of
from meritnet.coordinator.scoring.settlement import settle
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.protocol.errors import BadOption, UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import counted, fold, listed, quoted
from meritnet.tables.csv_output import csv_text
from meritnet.tables.marked_cells import ID

log = logging.getLogger("meritnet.score")


def score_predictions(
    task: TaskConfig,
    predictions: Mapping[str, Any],
    options: ScoreOptions,
    with_consensus: bool,
    pricing: Pricing | None = None,
) -> tuple[Result, str]:
    """Also returns, if it is wanted, the files' consensus on the rows without a label, as CSV."""
    if options.no_joint_answer and (pricing or task.pay_for == "contribution"):
        raise BadOption(
            "prices" if pricing else "pay_for", f"needs a joint answer, but {options.no_joint_answer}"
        )
    baseline = ", ".join(task.baseline) or None
    meant = [name for name in predictions if fold(name) == fold(baseline or "")]
    if baseline and len(meant) == 1:  # in any letter case, as a column may be named
        baseline, task = meant[0], task.model_copy(update={"baseline": meant})
    try:
        joiner = load(task, predictions, options)
    except UsageError as error:
        if baseline and f"no column {quoted(baseline)}" in str(error):
            raise UsageError(f"{error}. It is none of the models either: {listed(predictions)}") from None
        raise
    reference = None if joiner.task.baseline else baseline  # if it is a model, and not a column
    task, dataset = joiner.task, joiner.dataset
    loss = loss_of(task)
    rules, labelled, text = make_rules(as_one_round(task), dataset, loss=loss), has_label(dataset.labels), ""
    scored = labelled & dataset.has_baseline
    if with_consensus and labelled.all():
        problem = f"every row of {task.data} has a label"
        raise UsageError(f"{problem}, so there is nothing for --consensus to answer")
    asked = scored | (~labelled & with_consensus)
    if not asked.all():
        lack = "label or baseline" if task.baseline else "label"
        log.info("%s: %s without a %s, and not scored", task.data, counted(int((~asked).sum()), "row"), lack)
    rows = np.flatnonzero(asked)
    if not dataset.kind.metrics.depends_on_order:
        # Samples are taken from the first rows, and a file, unlike a round, may be sorted.
        rows = np.random.default_rng(0).permutation(rows)
    elif catalog := dataset.table.catalog:
        ids = dataset.table.series(ID).gather(rows)
        rows = rows[np.argsort([catalog.ranks[one] for one in ids])]
    truth = dataset.truth(rows)
    sets, scorer = RowSets.read(dataset.table, rows, truth, options), scorer_of(rules, loss)
    moments = moments_of(dataset, rows, options, pricing is not None)
    submissions = {entry.node: entry for entry in submissions_of(predictions, joiner, rows)}
    given, forecast = submissions, forecast_of(rules, truth, submissions, moments) if moments else None
    if reference:
        _check_baseline(scorer, truth, submissions[reference])
        submissions = with_gaps_filled(scorer.kind, len(rows), submissions, reference)
    context = Context(
        task.name, loss=loss, cross_validates=not moments, forecast=forecast, baseline_node=reference
    )
    settlement = settle(rules, truth, submissions, context)
    if settlement.joint_error:
        log.warning("the joint answer could not be computed: %r", settlement.joint_error)
    result = with_comparison(settlement.result, scorer, truth, submissions, sets, baseline)
    if options.no_joint_answer and result.ensemble:
        log.info("there is no joint answer: %s", options.no_joint_answer)
        result = result.model_copy(update={"ensemble": None})
    if pricing:
        result = result.model_copy(update=pricing.curve(scorer, truth, submissions).model_dump())
    if with_consensus:
        if not joiner.has_stated_classes and (more := unseen_classes(dataset.kind, truth, submissions)):
            joiner = with_classes(joiner, more)
            dataset = joiner.dataset
            rules, truth = make_rules(as_one_round(joiner.task), dataset, loss=loss), dataset.truth(rows)
        work = np.flatnonzero(~labelled[rows])
        work = work[np.argsort(rows[work])]
        if pricing:
            consensus, costs = pricing.consensus(rules, truth, work, submissions)
        elif moments:
            consensus = replay_consensus(rules, truth, work, given, moments)
        else:
            consensus = find_consensus(rules, truth, work, submissions)
        lines = [
            csv_text([consensus_columns(dataset.kind)]),
            *consensus_lines(consensus, dataset.names(rows[work]), dataset.kind),
        ]
        if pricing:
            cells = ["cost", *(f"{cost:.12g}" for cost in costs.tolist())]
            lines = [f"{line[:-2]},{cell}\r\n" for line, cell in zip(lines, cells, strict=True)]
        text = "".join(lines)
        result = result.model_copy(update={"consensus": consensus.summary(reused=False)})
    return result.model_copy(update={"closed_at": timestamp(time.time())}), text


def _check_baseline(scorer: Scorer, truth: Truth, baseline: Submission) -> None:
    found = evaluator(scorer, truth)(baseline)
    if found.status != "scored":
        raise BadOption("baseline", f"names {quoted(baseline.name)}, which cannot be scored: {found.reason}")
    if found.answered is not None:
        gaps = counted(int((~found.answered).sum()), "row")
        log.warning(
            "the baseline %s gave no answer to %s, which makes it easier to beat", baseline.name, gaps
        )
