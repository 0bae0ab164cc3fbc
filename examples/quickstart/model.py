"""Two models for the churn task. Each gets a batch of rows, and returns one prediction a row."""


def simple(batch):
    return batch["tenure"] < 20


def careful(batch):
    risk = 0.14 * (20 - batch["tenure"]) + 0.9 * batch["complaints"] + 2.5 * (batch["plan"] == "monthly")
    return risk > 3
