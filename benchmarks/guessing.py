"""For every kind and paid metric: what guessers take beside real models, and whether honest answers earn most."""

import secrets

from benchmarks.measuring import finish, report
from tests.support import kind_fields

seed = secrets.randbelow(2**31 - 10)
print(f"       seed {seed}")
for name, make in kind_fields.FIELDS.items():
    made = make(seed)
    for metric in kind_fields.paid_metrics(made):
        report(
            f"guessers' share; {name}, by {metric}", 100 * made.share_of_guessers(metric, seed), "%", most=1
        )
        report("  round score that leaving out rows gains", round(made.gain_of_gaps(metric, seed), 9), most=0)

probabilities, quantiles = (
    kind_fields.honest_and_bent_probabilities(seed),
    kind_fields.honest_and_bent_quantiles(seed),
)
for made, metric in ((probabilities, "brier"), (probabilities, "log_loss"), (quantiles, "pinball")):
    paid = kind_fields.pay_of_models(made, metric)
    for name in ("sharpened", "flattened", "shifted"):
        report(
            f"pay of a {name} answer over the honest one's, by {metric}",
            paid[name] / paid["honest"],
            "x",
            most=0.999,
        )
finish()
