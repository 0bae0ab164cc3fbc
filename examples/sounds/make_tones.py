"""Writes noisy tones of three pitches to clips/, and their labels to tones.csv."""

import csv
import wave
from pathlib import Path

import numpy as np

RATE = 8000
PITCHES = {"low": 220, "middle": 440, "high": 880}

random = np.random.default_rng(0)
seconds = np.arange(RATE // 4) / RATE
Path("clips").mkdir(exist_ok=True)
with Path("tones.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["clip", "pitch"])
    for number in range(600):
        pitch = random.choice(list(PITCHES))
        hertz = PITCHES[pitch] * 2 ** random.normal(0, 0.25)
        sound = np.sin(2 * np.pi * hertz * seconds) + random.normal(0, 1, len(seconds))
        with wave.open(f"clips/{number}.wav", "wb") as clip:
            clip.setparams((1, 2, RATE, 0, "NONE", ""))
            clip.writeframes((sound * 4000).astype("<i2").tobytes())
        table.writerow([f"clips/{number}.wav", pitch])
