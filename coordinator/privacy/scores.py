"""Planning a task's private scores, and drawing a round's noise."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.domain.rules import Kind, PrivateRules, Rules
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.scoring import private
from meritnet.coordinator.scoring.pay.standings import Standing
from meritnet.protocol.errors import UsageError

MAX_NOISE = 0.1
# A regression's noise is judged against the error of a constant on labels that fill their bounds evenly.
EVEN_SPREAD = 0.25


def plan_private(task: TaskConfig, kind: Kind) -> PrivateRules | None:
    wanted = task.private_scores
    if wanted is None:
        return None
    budget = noise.rho_of(wanted.epsilon, wanted.delta)
    rho = budget / wanted.rounds * (1 - 1e-9)  # so that rounding cannot cost the last use
    sigma = noise.gaussian_scale(math.sqrt(private.squared_sensitivity(kind, wanted.nodes)), rho)
    bounds = (wanted.bounds[0], wanted.bounds[1]) if wanted.bounds else None
    return PrivateRules(
        epsilon=wanted.epsilon,
        delta=wanted.delta,
        budget=budget,
        rho=rho,
        nodes=wanted.nodes,
        sigma=sigma,
        bounds=bounds,
    )


def fewest_rows(rules: Rules) -> int:
    """In a round whose scores the noise does not drown."""
    assert rules.private is not None
    per_row = math.sqrt(len(rules.classes)) if rules.classes else 1 / EVEN_SPREAD
    return math.ceil(rules.private.sigma * per_row / MAX_NOISE)


def describe_noise(rules: Rules, rows: int) -> str:
    return ", ".join(f"{name} ± {value:.2g}" for name, value in private.metric_noise(rules, rows).items())


def refuse_if_drowned(rules: Rules, rows: int) -> None:
    plan = rules.private
    if plan is None or rows >= (needed := fewest_rows(rules)):
        return
    factor = (needed / rows) ** 2  # by which the variance must fall
    allowed = private.squared_sensitivity(rules.kind, plan.nodes) / factor
    nodes = len(
        list(
            itertools.takewhile(
                lambda n: private.squared_sensitivity(rules.kind, n) <= allowed, itertools.count(1)
            )
        )
    )
    epsilon = math.ceil(noise.epsilon_of(plan.budget * factor, plan.delta) * 10) / 10
    ways = [f"{needed:,} rows a round", *[f"nodes = {nodes}"] * bool(nodes), f"epsilon = {epsilon:g}"]
    raise UsageError(
        f"on {rows:,} rows a round the privacy noise would drown the scores ({describe_noise(rules, rows)}); "
        f"any one of these would do: {', '.join(ways)}"
    )


def draw_release(
    exact: private.Release, rules: Rules, standings: Mapping[str, Standing], random: np.random.Generator
) -> private.Release:
    """`random` chooses places only. The noise comes from OpenDP's own secure source."""
    assert rules.private is not None
    placed = sorted(private.choose_places(list(exact.nodes), standings, rules.private.nodes, random))
    values = [*exact.shared, *(value for node in placed for value in exact.nodes[node])]
    noised = noise.add_gaussian(values, rules.private.sigma * private.unit(rules.kind))
    width = len(exact.shared)
    parts = [noised[start : start + width] for start in range(0, len(noised), width)]
    return private.Release(shared=parts[0], nodes=dict(zip(placed, parts[1:], strict=True)))
