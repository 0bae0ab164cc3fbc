"""Makes up measured parts of three grades. A tenth of the operator's have a label; node owners have their own."""

import numpy as np
import polars as pl

random = np.random.default_rng(0)
CENTRES = {"good": (0, 0), "worn": (3, 0), "cracked": (0, 3)}
for name, count, labelled in (("training.csv", 600, 1), ("parts.csv", 3000, 0.1)):
    grades = random.choice(list(CENTRES), count)
    wear, flaws = random.normal([CENTRES[grade] for grade in grades]).round(3).T
    known = [str(grade) if random.random() < labelled else None for grade in grades]
    ids = [f"P{number:04}" for number in range(count)]
    pl.DataFrame({"part": ids, "wear": wear, "flaws": flaws, "grade": known}).write_csv(name)
