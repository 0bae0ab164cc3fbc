"""The report on a running task. It is made from published results, so it tells no more about a label than they do."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from meritnet.coordinator.scoring.across_rounds import Means, means_of, paired, rank_ranges
from meritnet.coordinator.scoring.comparison.blocks import Floats
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.kinds.parts.metrics import Metrics
from meritnet.coordinator.web.formats import share
from meritnet.coordinator.web.report.content import GAPS, NAME_CHARS, Entry, Joint, Matrix, Measures, Report
from meritnet.protocol import limits
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.text import counted, listed, printable, short

REGULAR = 0.5  # of the rounds; a node that was scored in fewer comes after the others
Lines = Mapping[int, NodeResult]  # those in which one node was scored, by the place of the result


def report_on_rounds(
    results: Sequence[Result],
    warnings: Sequence[str],
    curve: Curve | None,
    in_time: bool = False,
    transform: str | None = None,
) -> Report:
    """`results` are of one task, oldest first. There is at least one, and none is void. `in_time` is for forecasts."""
    latest = {line.id: line for result in results for line in result.nodes}
    names, scored = _names(latest), dict[str, dict[int, NodeResult]]()
    for place, result in enumerate(results):
        for line in result.nodes:
            if line.metrics and line.round_score is not None:
                scored.setdefault(line.id, {})[place] = line

    def rank(node: str) -> tuple[bool, float]:
        own = scored[node].values()
        return len(own) < REGULAR * len(results), -fmean(line.round_score or 0 for line in own)

    nodes = sorted(scored, key=rank)[: limits.MAX_REPORT_NODES]
    lines, is_fresh = [scored[node] for node in nodes], np.array([not result.reused for result in results])

    def table(figure: Callable[[NodeResult], float | None]) -> Floats:
        cells = [[figure(own[at]) if at in own else None for at in range(len(results))] for own in lines]
        return np.array(cells, dtype=float).reshape(len(lines), len(results))

    def metric(name: str) -> Floats:
        return table(lambda line: (line.metrics or {}).get(name))

    def interval(name: str, own: Means, place: int) -> list[float] | None:
        return _interval(own.mean[place], own.margin[place], name, KINDS[results[-1].kind]().metrics)

    # Only those of every round, since a later version may have added some.
    known = [next(iter(own.values())).metrics or {} for own in lines]
    shared = {name: None for name in (known[0] if known else ()) if all(name in one for one in known)}
    measures = Measures.of(results[-1], dict(shared))
    means = {name: means_of(metric(name), is_fresh, in_time) for name in shared}
    scores, history = table(lambda line: line.round_score), metric(measures.main)
    differences, p_values = paired(scores, is_fresh, in_time)
    ranges = rank_ranges(differences, p_values) if nodes else []
    entries = [
        Entry(
            name=names[node],
            metrics={name: _known(own.mean[place]) for name, own in means.items()},
            intervals={name: interval(name, own, place) for name, own in means.items()},
            score=float(np.nanmean(scores[place])),
            answered=len(scored[node]) / len(results),
            rank_range=ranges[place],
            copy_of=names.get(first) if (first := latest[node].group) and first != node else None,
            calibration=_calibration(scored[node]),
            history=list(map(_known, history[place])),
        )
        for place, node in enumerate(nodes)
    ]
    days = dict.fromkeys((result.settled_at or "")[:10] for result in (results[0], results[-1]))
    hidden = [f"Only the best {len(nodes)} of {len(scored):,} nodes are shown."] * (len(scored) > len(nodes))
    return Report(
        title=f"{results[-1].task}: {counted(len(latest), 'model')} over {counted(len(results), 'round')}",
        facts={
            "Kind": results[-1].kind.replace("_", " "),
            **({"Transform": transform} if transform else {}),
            "Rows asked": f"{sum(result.rows for result in results):,}",
            "Paid in these rounds": f"{sum(result.reward - result.unallocated for result in results):,}",
            "Period (UTC)": " to ".join(days),
        },
        measures=measures,
        entries=entries,
        method=list(_method(curve, in_time, transform)),
        # Only the status, since a reason may quote a node's own message.
        unscored={
            names[node]: f"Its latest status is {line.status}."
            for node, line in latest.items()
            if node not in scored
        },
        warnings=[*warnings, *hidden, *_warnings(results, entries), *_gaps(entries, lines)],
        differences=_matrix(differences),
        metric_differences=_matrix(paired(history, is_fresh)[0]),
        p_values=_matrix(p_values),
        joint=_joint(results, entries[0], measures.main) if entries else None,
        curve=curve,
        rounds=[result.round for result in results],
    )


def _names(lines: Mapping[str, NodeResult]) -> dict[str, str]:
    """Anyone can take any name."""
    names = {node: printable(line.name, NAME_CHARS) for node, line in lines.items()}
    times = Counter(names.values())
    return {
        node: name if name and times[name] == 1 else f"{short(node)} {name}" for node, name in names.items()
    }


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _interval(mean: float, margin: float, metric: str, metrics: Metrics) -> list[float] | None:
    """Student's t does not know that no accuracy is above 1, and no error below 0."""
    if not math.isfinite(mean + margin):
        return None
    low, high = float(mean - margin), float(mean + margin)
    if (known := metrics.table.get(metric)) is None:
        return [low, high]
    if known.is_loss or not metrics.is_unbounded:
        low = max(0.0, low)
    return [low, high if known.is_loss else min(1.0, high)]


def _matrix(values: Floats) -> Matrix:
    return [list(map(_known, row)) for row in values.tolist()]


def _calibration(lines: Lines) -> list[list[float]] | None:
    """The mean over the rounds that have as many groups as the latest one."""
    rounds = [line.calibration for line in lines.values() if line.calibration]
    return (
        np.mean([one for one in rounds if len(one) == len(rounds[-1])], axis=0).tolist() if rounds else None
    )


def _joint(results: Sequence[Result], best: Entry, metric: str) -> Joint | None:
    found = [
        (value, own, joint.nodes)
        for result, own in zip(results, best.history, strict=True)
        if (joint := result.ensemble) and own is not None and (value := joint.metrics.get(metric)) is not None
    ]
    if not found:
        return None
    values, owns, nodes = zip(*found, strict=True)
    return Joint(fmean(values), fmean(owns), max(nodes)) if max(nodes) > 1 else None


def _warnings(results: Sequence[Result], entries: Sequence[Entry]) -> Iterator[str]:
    if any(result.privacy for result in results):
        yield "Scores are private: every figure here includes the noise with which it was published."
    if reused := sum(result.reused for result in results):
        yield (
            f"In {counted(reused, 'round')}, rows were asked again. Those count in the means, but make no interval "
            "narrower, and a model may have remembered them."
        )
    if any(entry.answered < 1 for entry in entries):
        yield (
            "Some models missed rounds, and their own rounds may have been easier or harder. The paired results use "
            "only the rounds that two models share. A model with fewer than half of the rounds is listed last."
        )


def _gaps(entries: Sequence[Entry], lines: Sequence[Lines]) -> Iterator[str]:
    shares = [fmean(1 if one.answered is None else one.answered for one in own.values()) for own in lines]
    if some := [
        f"{entry.name} answered {share(own)}" for entry, own in zip(entries, shares, strict=True) if own < 1
    ]:
        yield f"Some models left rows out in the rounds in which they were scored: {listed(some)}. {GAPS}"


def _method(curve: Curve | None, in_time: bool, transform: str | None) -> Iterator[str]:
    if transform:
        yield f"Labels and answers are compared after the transform {transform}."
    yield (
        "A figure is the mean over the rounds in which the model was scored, and each round counts the same. "
        "Intervals (95%) and paired tests come from the spread between rounds, by Student's t, so a few rounds give "
        "wide intervals. The p-values are not adjusted. The possible ranks are adjusted for the number of models."
    )
    if in_time:
        yield (
            "Forecasts that are close in time err alike, so the rounds are cut into a few stretches of time, and "
            "the intervals and tests count only those."
        )
    yield (
        f"{'Apart from the prices and what they buy, everything' if curve else 'Everything'} here follows from the "
        "task's signed results. The report holds no row, answer or label. Pay follows a running average, so its order "
        "can differ from this one."
    )
