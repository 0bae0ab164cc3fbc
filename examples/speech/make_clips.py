"""Makes sound files of short sentences, spoken by the program espeak-ng."""

import csv
import itertools
import subprocess
from pathlib import Path

WHO = ["The doctor", "My brother", "Our teacher", "A little girl", "The old man"]
DID = ["opened the window", "found the money", "is reading a book", "wants a cup of coffee"]
WHEN = ["this morning", "after dinner"]

Path("clips").mkdir(exist_ok=True)
with Path("clips.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["clip", "transcript"])
    for number, parts in enumerate(itertools.product(WHO, DID, WHEN)):
        path, sentence = f"clips/{number}.wav", " ".join(parts) + "."
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, sentence], check=True)
        table.writerow([path, sentence])
