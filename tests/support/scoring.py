"""Rounds through the scoring code alone."""

from dataclasses import replace

import numpy as np

from meritnet.coordinator.config.schema import PrivateScores
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.privacy.scores import draw_release, plan_private
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.joint.labelled import latest_rounds
from meritnet.coordinator.scoring.joint.panel import SettledPanels
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.samples import latest
from meritnet.coordinator.scoring.settlement import settle


def class_rules(classes=(0, 1), **rules):
    return Rules(
        kind="classification",
        classes=list(classes),
        **({"pay_by": {"accuracy": 0.5, "macro_f1": 0.5}} | rules),
    )


def number_rules(**rules):
    return Rules(kind="regression", **({"pay_by": {"mae": 0.5, "r2": 0.5}} | rules))


def settle_answers(rules, labels, answers, keys=None, baseline=None, **context):
    labels = np.asarray(labels, dtype=kind_of(rules).labels.blank(0).dtype)
    return settle(rules, Truth(labels, keys, baseline), submissions_of(answers), Context(**context))


def submissions_of(answers):
    return {name: Submission(name, name, predictions=np.asarray(values)) for name, values in answers.items()}


def score(rules, labels, answers, **context):
    return settle_answers(rules, labels, answers, **context).result.to_record()


class Series:
    """Rounds of one task, one after another, on fresh rows unless `keys` say otherwise."""

    def __init__(self, rules):
        self.rules = rules
        self.standings = Standings()
        self.history = []
        self.stacking = None
        self.labelled = []
        self.paid = {}
        self._rows = 0

    def play(self, labels, answers, keys=None, with_ensemble=False, **context):
        self._rows += len(labels)
        keys = np.arange(self._rows - len(labels), self._rows, dtype=np.uint64) if keys is None else keys
        past = {name: getattr(self, name) for name in ("standings", "history", "stacking")}
        past["panels"] = SettledPanels(self.labelled) if with_ensemble else None
        settlement = settle_answers(self.rules, labels, answers, keys, **past, **context)
        self.result = settlement.result
        outcome = self.result.to_record()
        if outcome["void"] is None:
            self.stacking = settlement.stacking
            self.labelled = latest_rounds(filter(None, [settlement.labelled, *self.labelled]))
            self.standings, self.history = (
                Standings.after(self.result),
                latest([settlement.sample, *self.history]),
            )
        for line in outcome["nodes"]:
            self.paid[line["id"]] = self.paid.get(line["id"], 0) + line["payout"]
        return outcome


def with_accuracy(random, labels, accuracy):
    return np.where(random.random(len(labels)) < accuracy, labels, 1 - labels)


def private_rules(bounds=None, classes=(0, 1), epsilon=1.0, rounds=1, nodes=5, **rules):
    plain = number_rules(**rules) if bounds else class_rules(classes, **rules)
    settings = PrivateScores(epsilon=epsilon, rounds=rounds, nodes=nodes, bounds=bounds)
    return plain.model_copy(update={"private": plan_private(settings, kind_of(plain))})


def noise_source(rules, standings=None):
    return lambda exact: draw_release(exact, rules, standings or {}, np.random.default_rng(0))


def with_gaps(answer, gaps):
    """As a node sends it."""
    answer = np.asarray(answer)
    answer = answer.astype(object if answer.dtype.kind in "OU" else float)
    answer[gaps] = None
    return answer


def consensus_after(rules, labels, answers, labelled, confidence=None):
    """On the rows after the first `labelled` ones."""
    known = np.concatenate([labels[:labelled], kind_of(rules).labels.blank(len(labels) - labelled)])
    given = submissions_of(answers)
    given |= {name: replace(given[name], confidence=own) for name, own in (confidence or {}).items()}
    return find_consensus(rules, Truth(known), np.arange(labelled, len(labels)), given)


def vote_without_labels(rules, answers):
    named = {str(place): np.asarray(one) for place, one in enumerate(answers)}
    return consensus_after(rules, kind_of(rules).labels.blank(len(answers[0])), named, 0).joint.vote
