"""The joint answer of spans and of boxes: its gain over the best model, its confidence, and its speed."""

import secrets
import time

import numpy as np

from benchmarks.measuring import best_time, finish, report
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.panel import fit_panel
from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.mark_fields import APART, TEAMS, Boxes, Marked, Spans
from tests.support.scoring import submissions_of

LABELLED, FEW, ROWS = 3000, 100, 9000

seed = secrets.randbelow(2**31)
print(f"       seed {seed}")
for shape in (Spans(), Boxes()):
    made = Marked(shape, seed, ROWS)
    for name, team in TEAMS.items():
        answers, least = made.team(team), -0.5 if name == "one far ahead" else 2
        what, joint = f"{shape.kind} of five models, {name}", made.joint(answers, LABELLED)
        gain, gap = made.gain_and_gap(answers, LABELLED, joint)
        report(f"{what}: F1 over the best one's", gain, " points", least=least)
        report(f"  with {FEW} labels", made.gain_and_gap(answers, FEW)[0], " points", least=least)
        report("  the gap between confidence and accuracy", gap, most=0.03)
        wrong = ~kind_of(made.rules).metrics.are_right(joint.vote.answers, made.labels[LABELLED:])
        doubtful = np.argsort(joint.uncertainty["confidence"])[: len(wrong) // 5]
        share = 100 * wrong[doubtful].sum() / wrong.sum()
        report(
            "  wrong rows that are in the least sure fifth",
            share,
            "%",
            beside=f"{wrong.mean():.0%} are wrong",
        )
        if shape.kind == "boxes":
            best = max(made.quality(one[LABELLED:], LABELLED, "map") for one in answers.values())
            gain = 100 * (made.quality(joint.vote.answers, LABELLED, "map") - best)
            report("  map over the best one's", gain, " points", least=least)

# No row is read before the clock starts. The fit and the answer have 1,000 images each.
made = Marked(Boxes(), seed, 2000, items=10)
answers = made.team(APART * 4)
known, work = (
    submissions_of({name: one[rows] for name, one in answers.items()})
    for rows in (slice(1000), slice(1000, None))
)
start = time.process_time()
panel = fit_panel(
    made.rules, list(known), [LabelledRound.unjudged(made.rules, Truth(made.labels[:1000]), known)]
)
given = read_answers(kind_of(made.rules), 1000, work, panel.nodes, slice(None))
panel.answer(given)
what = f"a fit and a joint answer, for {len(panel.nodes)} nodes on 1,000 images of 10 boxes"
report(what, time.process_time() - start, " s", most=5)
rows = [given.of_rows(slice(row, row + 1)) for row in range(100)]
seconds = best_time(lambda: list(map(panel.answer, rows)), clock=time.process_time)
report("its answer to one image", 10 * seconds, " ms", most=5)
finish()
