"""An entrant's first try, and a better one."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

train = pd.read_csv("data/leaderboard.csv")
x, y = train[list("abcdef")], train["faulty"]
first = LogisticRegression().fit(x, y)
better = RandomForestClassifier(random_state=0).fit(x, y)
