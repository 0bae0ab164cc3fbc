"""Planning a task's private scores, and drawing a round's noise."""

import math
from collections.abc import Mapping

import numpy as np

from meritnet.coordinator.config.schema import PrivateScores
from meritnet.coordinator.domain.privacy import Release
from meritnet.coordinator.domain.rules import PrivateRules, Rules
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.pay.standings import Standing
from meritnet.coordinator.scoring.private import noise_model
from meritnet.protocol.errors import UsageError

MAX_NOISE = 0.1  # in a round score
RANDOM_PLACES = 0.1


def plan_private(wanted: PrivateScores, kind: Kind) -> PrivateRules:
    assert kind.noise_model is not None
    budget = noise.rho_of(wanted.epsilon, wanted.delta)
    rho = budget / wanted.rounds * (1 - 1e-9)  # so that rounding cannot cost the last use
    sigma = noise.gaussian_scale(math.sqrt(kind.noise_model.squared_sensitivity(wanted.nodes)), rho)
    public = wanted.model_dump(include={"epsilon", "delta", "nodes", "bounds"})
    return PrivateRules(budget=budget, rho=rho, sigma=sigma, **public)


def fewest_rows(rules: Rules) -> int:
    """That a round needs for its scores to stand out from the noise."""
    model = noise_model(rules)
    return math.ceil(model.sigma * model.score_noise_factor() / MAX_NOISE)


def describe_noise(rules: Rules, rows: int) -> str:
    return ", ".join(f"{name} ± {value:.2g}" for name, value in noise_model(rules).metric_noise(rows).items())


def refuse_if_too_noisy(task: str, rules: Rules, rows: int) -> None:
    private = rules.private
    if private is None or rows >= (needed := fewest_rows(rules)):
        return
    factor = (needed / rows) ** 2  # the variance must fall by it
    sensitivity = noise_model(rules).squared_sensitivity
    nodes = sum(sensitivity(n) <= sensitivity(private.nodes) / factor for n in range(1, private.nodes))
    epsilon = math.ceil(noise.epsilon_of(private.budget * factor, private.delta) * 10) / 10
    ways = [f"{needed:,} rows a round", *[f"nodes = {nodes}"] * bool(nodes), f"epsilon = {epsilon:g}"]
    raise UsageError(
        f"task {task}: on {rows:,} rows a round the privacy noise would drown the scores "
        f"({describe_noise(rules, rows)}); any one of these would do: {', '.join(ways)}"
    )


def draw_release(
    exact: Release, rules: Rules, standings: Mapping[str, Standing], random: np.random.Generator
) -> Release:
    """`random` chooses places only. The noise comes from OpenDP's own secure source."""
    model = noise_model(rules)
    placed = sorted(_choose_places(list(exact.nodes), standings, model.private.nodes, random))
    values = [*exact.shared, *(value for node in placed for value in exact.nodes[node])]
    noised = iter(noise.add_gaussian(values, model.sigma * model.unit))
    shared = [next(noised) for _ in exact.shared]
    return Release(shared=shared, nodes={node: [next(noised) for _ in exact.nodes[node]] for node in placed})


def _choose_places(
    candidates: list[str], standings: Mapping[str, Standing], places: int, random: np.random.Generator
) -> list[str]:
    """By task score. A tenth of the places is drawn among the rest, so that newcomers can enter."""
    shuffled = [candidates[index] for index in random.permutation(len(candidates))]
    ranked = sorted(shuffled, key=lambda node: -standings[node].task_score if node in standings else 0.0)
    drawn = int(places * RANDOM_PLACES + random.random())  # a tenth on average, also of a few places
    by_score = ranked[: places - drawn]
    taken = set(by_score)
    return by_score + [node for node in shuffled if node not in taken][:drawn]
