"""A simulated network of vendors whose answers are given beforehand, and a customer who asks them."""

from dataclasses import dataclass, field

import numpy as np

from meritnet.protocol.crypto.identity import Identity
from tests.support.data import write_csv
from tests.support.network import Network
from tests.support.requests import OPEN


@dataclass
class Vendors:
    """Arrays are by row, and -1 is no answer. The first `labelled` rows are the task's, and the rest customers'."""

    labels: np.ndarray
    answers: dict
    confidence: dict
    prices: dict
    labelled: int
    on_jobs: dict = field(default_factory=dict)  # by vendor: what it makes of its answers and its confidence
    second_keys: dict = field(default_factory=dict)  # by vendor: another one that tells it which rows it gets

    @classmethod
    def generated(cls, prices, rows=6000, labelled=3000, classes=5):
        """Each is better than the one before it, and errs mostly on hard rows, about which it is less sure."""
        random = np.random.default_rng(0)
        labels, hardness, answers, confidence = (
            random.integers(classes, size=rows),
            random.random(rows),
            {},
            {},
        )
        for place, name in enumerate(prices):
            risk = 0.9 * 0.4**place * (0.7 * hardness + 0.3 * random.random(rows)) ** 2
            wrong = (labels + random.integers(1, classes, rows)) % classes
            answers[name], confidence[name] = np.where(random.random(rows) < risk, wrong, labels), 1 - risk
            confidence[name] -= 0.3 * (answers[name] != labels) * random.random(rows)
        return cls(labels, answers, confidence, prices, labelled)

    def add_second_key(self, name):
        """The same model at a price that keeps it off the route. A row that both keys get would be a check."""
        key = self.second_keys[name] = f"{name}-2"
        self.answers[key], self.confidence[key] = self.answers[name], self.confidence[name]
        self.prices = self.prices | {key: 1000 * max(self.prices.values())}

    def model(self, name, cheats_on):
        def predict(batch):
            answers, confidence = self.answers[name][batch["x"]], self.confidence[name][batch["x"]]
            if name in self.on_jobs and cheats_on(batch):
                answers, confidence = self.on_jobs[name](answers, confidence)
            return {"prediction": np.where(answers < 0, np.nan, answers), "confidence": confidence}

        return predict


class Market(Network):
    """Once it is entered, its one round has settled and it has its route."""

    def __init__(self, folder, vendors, seed=0, **task):
        self.vendors, self.key, self.rng = vendors, Identity(bytes(32)), np.random.default_rng(seed)
        write_csv(folder / "data.csv", ["x", "y"], enumerate(vendors.labels[: vendors.labelled]))
        write_csv(folder / "customers.csv", ["id", "feedback"], [[self.key.id, "true"]])
        own = {"customers": "customers.csv", "drop": [], "kind": "classification", "rows_per_day": 10**9}
        self.task = OPEN | own | {"rows": vendors.labelled * 2 // 3, "min_nodes": len(vendors.prices)} | task
        super().__init__(folder, [self.task], seed)

    def __enter__(self):
        super().__enter__()
        self.nodes = {}
        for name, price in self.vendors.prices.items():
            self.join(name, price)
        self.run_rounds(1)
        self.asker = self.customer(self.key)
        self.run_for(5)
        return self

    def join(self, name, price):
        """In place of that vendor's earlier process, if it has one."""
        if earlier := self.nodes.get(name):
            self.remove(earlier)
        model = self.vendors.model(name, lambda batch: self._dares_to_cheat(name, batch))
        self.nodes[name] = self.node(name, model, identity=earlier and earlier.identity, price=price)

    def _dares_to_cheat(self, name, batch):
        """On a job, unless its second key has got some of the same rows."""
        second = self.nodes.get(self.vendors.second_keys.get(name))
        is_known = second and any(np.isin(batch["x"], job["x"]).any() for job in second.jobs)
        return not is_known and not any(batch is one for one in self.nodes[name].batches)

    @property
    def counts(self):
        return self.coordinator.serving.counts("t")

    @property
    def plan(self):
        stored = self.ledger.routes.get("t")
        return [[stored.names[node] for node in stage.nodes] for stage in stored.plan.stages]

    def suspended(self):
        return [one.name for one in self.ledger.routes.suspended("t").values()]

    def ask(self, rows, at_once=10, among=None, feedback=False):
        """So many rows, drawn from the customers' own. Returns whether each answer was right, and its cost."""
        among = np.arange(self.vendors.labelled, len(self.vendors.labels)) if among is None else among
        right, cost = [], []
        for x in self.rng.choice(among, (rows // at_once, at_once)):
            request = self.asker.ask(x=x)
            if request.cause == "unanswered":
                right, cost = right + [False] * at_once, cost + [0] * at_once
                continue
            assert request.answer, request.refusal
            right += (np.array(request.answer.answers) == self.vendors.labels[x]).tolist()
            cost += request.answer.cost or [0] * at_once
            if feedback:
                pairs = zip(self.asker.answer_ids(request), self.vendors.labels[x].tolist(), strict=True)
                known = [(one, label) for one, label in pairs if one]
                self.asker.feedback(*zip(*known, strict=True))
        return np.array(right), np.array(cost)

    def rows_until_suspended(self, most, at_once=10, **options):
        for asked in range(0, most, at_once):
            if self.suspended():
                return asked
            self.ask(at_once, at_once, **options)
        return most

    def guessing(self, answers, confidence):
        return self.rng.integers(self.vendors.labels.max() + 1, size=len(answers)), confidence

    def commonest(self, answers, confidence):
        return np.full(len(answers), np.bincount(self.vendors.labels).argmax()), confidence


def always(value):
    """A confidence that says nothing."""
    return lambda answers, confidence: (answers, np.full(len(answers), value))
