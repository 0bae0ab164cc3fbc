"""Fields of real scikit-learn models on generated data, and the trials that tests and benchmarks run on them."""

import warnings

import numpy as np
from sklearn import (
    datasets,
    discriminant_analysis,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    svm,
    tree,
)

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from tests.support.scoring import Series, class_rules, number_rules, submissions_of

CLASSIFIERS = {
    "linear": linear_model.LogisticRegression,
    "forest": lambda: ensemble.RandomForestClassifier(30),
    "extra": lambda: ensemble.ExtraTreesClassifier(30),
    "boost": lambda: ensemble.GradientBoostingClassifier(n_estimators=25),
    "nearest": lambda: neighbors.KNeighborsClassifier(9),
    "kernel": svm.SVC,
    "bayes": naive_bayes.GaussianNB,
    "quadratic": lambda: discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.1),
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=7),
    "network": lambda: neural_network.MLPClassifier((32,), max_iter=80, learning_rate_init=0.01),
}
REGRESSORS = {
    "linear": linear_model.Ridge,
    "forest": lambda: ensemble.RandomForestRegressor(30, min_samples_leaf=10),
    "boost": lambda: ensemble.GradientBoostingRegressor(n_estimators=50),
    "nearest": lambda: neighbors.KNeighborsRegressor(20),
    "kernel": svm.SVR,
}


def fit(make, features, labels, seed):
    model = make()
    model.set_params(**{"random_state": seed} if "random_state" in model.get_params() else {})
    with warnings.catch_warnings(action="ignore"):
        return model.fit(features, labels)


def classifiers(seed, count=20, rows=3000):
    """The labels of `rows` rows, and each model's answers. Every model has its own training rows."""
    features, labels = datasets.make_classification(
        rows + 600 * count,
        12,
        n_informative=8,
        n_redundant=0,
        n_classes=3,
        class_sep=1.5,
        flip_y=0.02,
        random_state=seed,
    )
    answers = {}
    for number in range(count):
        family, own = (
            list(CLASSIFIERS)[number % len(CLASSIFIERS)],
            slice(rows + 600 * number, rows + 600 * (number + 1)),
        )
        answers[f"{family}-{number}"] = fit(CLASSIFIERS[family], features[own], labels[own], seed).predict(
            features[:rows]
        )
    return labels[:rows], answers


def play(labels, answers, **rules):
    """The last of three rounds that share the rows between them."""
    series = Series(class_rules(range(3), **rules))
    for part in np.array_split(np.arange(len(labels)), 3):
        outcome = series.play(labels[part], {name: values[part] for name, values in answers.items()})
    return outcome["nodes"]


def gain_of_copies(labels, answers, changed, seed, **rules):
    """What ten keys on one model earn, over what it earns alone."""
    random, original = np.random.default_rng(seed), "forest-1"
    copies = {
        f"copy-{number}": np.where(
            random.random(len(labels)) < changed,
            (answers[original] + random.integers(1, 3, len(labels))) % 3,
            answers[original],
        )
        for number in range(9)
    }
    alone, together = (
        sum(line["weight"] for line in play(labels, field, **rules) if line["id"] in (original, *copies))
        for field in (answers, answers | copies)
    )
    return together / alone


def kept_by_the_first_key(labels, answers, rank=None):
    """The best model's pay in its worst round, over its pay without copies.

    After its second round, four new keys run it too; or the older key of the model with this `rank` does.
    """
    ranked = sorted(answers, key=lambda name: -np.mean(answers[name] == labels))
    best, old, parts = ranked[0], ranked[rank or 0], np.array_split(np.arange(len(labels)), 10)

    def weights(copies):
        series = Series(class_rules(range(3)))
        for number, part in enumerate(parts):
            field = {name: values for name, values in answers.items() if name != best or number >= 3}
            field |= dict.fromkeys(copies if number >= 5 else (), answers[best])
            lines = series.play(labels[part], {name: values[part] for name, values in field.items()})["nodes"]
            yield from (line["weight"] for line in lines if line["id"] == best and number >= 5)

    return min(np.divide(list(weights([old] if rank else "abcd")), list(weights(()))))


def linked_families(lines):
    """The honest nodes that are grouped with a node of another family."""
    return [
        line["id"]
        for line in lines
        if line["group"] and line["group"].split("-")[0] != line["id"].split("-")[0]
    ]


def consensus_accuracy(labels, answers, colluding, seed):
    """A tenth of the rows is labelled. Colluders agree on a wrong answer for most rows, with some noise."""
    random = np.random.default_rng(seed)
    lie = np.where(random.random(len(labels)) < 0.8, (labels + 1) % 3, labels)
    count = round(len(answers) * colluding / (1 - colluding))
    field = answers | {
        f"liar-{n}": np.where(random.random(len(labels)) < 0.2, random.integers(0, 3, len(labels)), lie)
        for n in range(count)
    }
    work = np.arange(len(labels) // 10, len(labels))
    known = np.where(np.arange(len(labels)) < work[0], labels, -1)
    consensus = find_consensus(class_rules(range(3)), Truth(known), work, submissions_of(field))
    return np.mean(consensus.joint.vote.answers == labels[work]), max(
        np.mean(values[work] == labels[work]) for values in answers.values()
    )


def accuracy_with_able_colluders(labels, answers, colluding, seed):
    """The colluders are as accurate as the best node, so they vote. They make most mistakes together."""
    random, work = np.random.default_rng(seed), np.arange(len(labels) // 3, len(labels))
    error = min(np.mean(values != labels) for values in answers.values())
    together = random.random(len(labels)) < 0.8 * error
    count = round(len(answers) * colluding / (1 - colluding))
    errs = together | (random.random((count, len(labels))) < 0.2 * error)
    field = answers | {f"liar-{n}": np.where(own, (labels + 1) % 3, labels) for n, own in enumerate(errs)}
    known = np.where(np.arange(len(labels)) < work[0], labels, -1)
    rules = class_rules(range(3), discount_duplicates=False)
    return np.mean(
        find_consensus(rules, Truth(known), work, submissions_of(field)).joint.vote.answers == labels[work]
    )


def weather(seed, days):
    """Temperatures and their seasonal mean."""
    random, anomaly = np.random.default_rng(seed), np.zeros(days + 1)
    for day in range(1, days + 1):
        anomaly[day] = 0.75 * anomaly[day - 1] + random.normal(0, 2.5)
    season = 10 - 9 * np.cos(2 * np.pi * np.arange(days + 1) / 365)
    return season + anomaly, season


def forecast_year(forecasts, actual, yesterday):
    series = Series(number_rules(pay_by={"mae": 1}, smoothing=0.02, luck_sigmas=0.5))
    for day in range(len(actual)):
        today = slice(day, day + 1)
        outcome = series.play(
            actual[today],
            {name: values[today] for name, values in forecasts.items()},
            baseline=yesterday[today],
        )
    return series.paid, outcome["nodes"]


def forecast_pay(seed):
    """A forecaster 15% better than yesterday: its share of the pay, and the share of the rewards that is paid."""
    temperature, season = weather(seed, 365)
    actual, yesterday = temperature[1:], temperature[:-1]
    # A regression on yesterday's anomaly and on a noisy sign of what is coming, as a barometer gives.
    expected = season[1:] + 0.75 * (yesterday - season[:-1])
    sign = actual - expected + np.random.default_rng(seed + 1).normal(0, 2.5, 365)
    candidates = [expected + trust * sign for trust in np.linspace(0, 0.5, 200)]
    good = min(
        candidates,
        key=lambda values: abs(np.abs(values - actual).mean() / np.abs(yesterday - actual).mean() - 0.85),
    )
    paid, _ = forecast_year({"good": good, "yesterday": yesterday, "calendar": season[1:]}, actual, yesterday)
    return paid["good"] / sum(paid.values()), sum(paid.values()) / 365e6


def linked_forecasters(seed):
    temperature, season = weather(seed, 365 + 730 * len(REGRESSORS))
    features, actual = np.column_stack([temperature[:-1], season[1:]]), temperature[1:]
    forecasts = {}
    for number, (family, make) in enumerate(REGRESSORS.items()):
        own = slice(365 + 730 * number, 365 + 730 * (number + 1))
        forecasts[f"{family}-{number}"] = fit(make, features[own], actual[own], seed).predict(features[:365])
    lines = Series(number_rules()).play(actual[:365], forecasts)["nodes"]
    return linked_families(lines) + linked_families(
        forecast_year(forecasts, actual[:365], temperature[:365])[1]
    )
