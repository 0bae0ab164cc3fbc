"""What a report found, in plain words."""

from collections.abc import Iterator

from meritnet.coordinator.scoring.comparison.intervals import ALPHA
from meritnet.coordinator.web.formats import number, p_value
from meritnet.coordinator.web.report.content import Entry, Report
from meritnet.protocol.text import counted

MOST_NAMED = 3


def headline(report: Report) -> str:
    if not (entries := report.entries):
        return "No model could be scored."
    if report.void:
        return f"These rows cannot rank the models: {report.void}."
    best = entries[0].name
    if len(entries) == 1:
        return f"{best} has {_figure(report, entries[0])}."
    if all(report.p_against_best(place) is None for place in range(len(entries))):
        return f"{best} comes first, but it takes more rounds to test that."
    ranks = list(entries[0].rank_range or [0])
    if (level := _level_with_best(report)) and ranks[0] == 1:
        return f"There is no clear winner: {best} cannot be told from {_some(level)}."
    if ranks == [1, 1]:
        return f"{best} is clearly the best."
    return f"{best} comes first, but the data do not show that it is the best."


def findings(report: Report) -> Iterator[str]:
    if len(report.entries) > 1:
        yield " ".join(_first_two(report))
    if report.entries:
        yield from _baseline(report)
    if joint := report.joint:
        yield (
            f"The joint answer of {joint.models} models has {number(joint.value)}, against {number(joint.best)} for "
            f"{report.entries[0].name} alone{' (less is better)' * report.measures.is_loss}."
        )
    if report.curve and report.curve.routes and report.curve.conclusion:
        yield f"What a budget for each row buys: {report.curve.conclusion}"
    if report.unscored and report.entries:
        yield f"{_some(list(report.unscored))} could not be scored."
    if report.left_out:
        yield "Some files or forecasts were left out. They are listed below the ranking."


def _first_two(report: Report) -> Iterator[str]:
    first, second = report.entries[:2]
    yield f"{first.name} has {_figure(report, first)}."
    behind = f"Next is {second.name}, with {number(second.metrics.get(report.measures.main))}."
    paid = report.measures.paid
    chance = f"Judged by {' and '.join(paid)} together, chance" if len(paid) > 1 else "Chance"
    if (p := report.p_against_best(1)) is None:
        yield f"{behind} There is too little to test the difference."
    elif p >= ALPHA:
        yield f"{behind} {chance} could explain the difference ({p_value(p)})."
        if report.more_needed:
            yield f"If it is real, {report.more_needed} would show it."
    elif (report.differences[0][1] or 0) < 0:
        yield f"{behind} On the rounds that they share, {second.name} is the better one ({p_value(p)})."
    else:
        yield f"{behind} {chance} is unlikely to explain the difference ({p_value(p)})."
        if report.is_level_with_best(1):
            yield f"But among {len(report.entries):,} models, some pairs differ that much by chance."


def _baseline(report: Report) -> Iterator[str]:
    others = [entry for entry in report.entries if entry.name != report.baseline]
    if losses := {one.name: one.relative_loss for one in others if one.relative_loss is not None}:
        best, better = min(losses, key=losses.__getitem__), sum(loss < 1 for loss in losses.values())
        yield (
            f"Against the baseline, {report.baseline}, the loss is smaller for {better} of "
            f"{counted(len(losses), 'model')}. {best} has the least relative loss, {number(losses[best])}."
        )


def _level_with_best(report: Report) -> list[str]:
    return [entry.name for place, entry in enumerate(report.entries) if report.is_level_with_best(place)]


def _figure(report: Report, entry: Entry) -> str:
    metric = report.measures.main
    text = f"the {report.measures.in_words} {number(entry.metrics.get(metric))}"
    if interval := entry.intervals.get(metric):
        text += f" (95% interval: {number(interval[0])} to {number(interval[1])})"
    return text


def _some(names: list[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def most_alike(report: Report) -> list[tuple[str, str, float]]:
    names = [entry.name for entry in report.entries]
    pairs = (
        (names[a], names[b], value)
        for a, row in enumerate(report.similarities)
        for b, value in enumerate(row)
        if a < b and value is not None
    )
    return sorted(pairs, key=lambda pair: -pair[2])[:MOST_NAMED]
