"""Generates rows to train on, the rows of the public leaderboard, and the hidden rows of the prize."""

import pandas as pd
from sklearn.datasets import make_classification

x, y = make_classification(4000, 6, n_informative=4, random_state=0)
table = pd.DataFrame(x.round(3), columns=list("abcdef")).assign(faulty=y).rename_axis("id")
for name, rows in {"train": table[:1000], "public": table[1000:2000], "hidden": table[2000:]}.items():
    rows.to_csv(f"{name}.csv")
