"""The customer's feedback: the true fault of each machine, beside the id of the answer that it got."""

import pandas as pd

known = pd.read_csv("answers.csv").merge(pd.read_csv("repairs.csv"), on="id")
known.rename(columns={"fault": "label"})[["answer_id", "label"]].to_csv("labels.csv", index=False)
