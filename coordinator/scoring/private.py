"""Private scores: each node's statistics are replaced by ones that are rebuilt from noised integers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.privacy import Release
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.baseline import Baseline, checked_baseline, constant_errors
from meritnet.coordinator.scoring.evaluation import Evaluations, clipped
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.metrics import Statistics
from meritnet.coordinator.scoring.kinds.parts.noise_models import NoiseModel
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.records.result import PrivacyReport

AddNoise = Callable[[Release], Release]  # from the exact release, to the noised one of the nodes with a place


def noise_model(rules: Rules) -> NoiseModel[Statistics, Any]:
    kind = kind_of(rules)
    assert kind.noise_model is not None
    return kind.noise_model(rules, kind.metrics)


def apply_noise(rules: Rules, truth: Truth, evaluations: Evaluations, add_noise: AddNoise) -> Baseline:
    """Changes `evaluations`, so that nothing exact is left in them, and returns the noised baseline."""
    kind, model, labels = kind_of(rules), noise_model(rules), clipped(truth.scored_labels, rules)
    valid = {node: entry for node, entry in evaluations.items() if entry.statistics is not None}
    scorer = Scorer(kind, rules)
    shared, _ = model.split(scorer.perfect(labels))
    own = {node: model.split(entry.statistics)[1] for node, entry in valid.items()}
    release = add_noise(Release(shared=shared, nodes=own))
    for node, entry in valid.items():
        if node in release.nodes:
            entry.statistics = model.rebuild(release.shared, release.nodes[node], entry.statistics)
            names = model.covers or kind.metrics.table
            entry.metrics = {name: kind.metrics.table[name].value(entry.statistics) for name in names}
        else:
            entry.statistics, entry.sample, entry.status = None, None, "skipped"
            entry.reason = "the privacy budget has no place for this many nodes; its standing is kept"
    guesser = model.guesser(release.shared, len(labels))
    if model.is_too_noisy(guesser):
        return Baseline(void="the error of a constant answer cannot be told from the privacy noise")
    baseline = checked_baseline(constant_errors(guesser, scorer))
    if baseline.void:
        return baseline

    def score(statistics: Statistics) -> float:
        parts = []
        for name, weight in rules.pay_by.items():
            metric = kind.metrics.table[name]
            if rules.skill and metric.error and metric.constant_error:
                lead = metric.constant_errors(statistics)[0] - metric.errors(statistics)[0]
                parts.append(weight * lead / baseline.errors[name][0])
            else:
                parts.append(weight * metric.score(statistics))
        return math.fsum(parts) / math.fsum(rules.pay_by.values())

    # The noised values are independent, so their effects on a guesser's score add up as variances.
    effects = [score(other) - score(guesser) for other in model.nudged(guesser)]
    return replace(baseline, noise=math.hypot(*effects))


def privacy_report(rules: Rules, rows: int, score_noise: float, epsilon_spent: float) -> PrivacyReport:
    model = noise_model(rules)
    budget = {"epsilon": model.private.epsilon, "delta": model.private.delta}
    noise = {"sigma": model.sigma, **model.metric_noise(rows), "round_score": score_noise}
    return PrivacyReport(epsilon=epsilon_spent, delta=model.private.delta, budget=budget, noise=noise)
