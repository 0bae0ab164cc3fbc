"""Two trained models, and one that answers at random and so gets neither pay nor a say in the joint answer."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

training = pd.read_csv("training.csv")
nearest = KNeighborsClassifier(15).fit(training[["wear", "flaws"]], training["grade"])
linear = LogisticRegression().fit(training[["wear", "flaws"]], training["grade"])


def careless(batch):
    return np.random.default_rng().choice(batch.classes, len(batch))
