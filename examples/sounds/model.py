"""Names the pitch that is nearest to a clip's loudest frequency."""

import io
import wave

import numpy as np

PITCHES = {"low": 220, "middle": 440, "high": 880}


def pitch_of(file):
    with wave.open(io.BytesIO(file.data)) as clip:
        samples = np.frombuffer(clip.readframes(clip.getnframes()), "<i2")
        frequencies = np.fft.rfftfreq(len(samples), 1 / clip.getframerate())
    loudest = frequencies[1:][np.abs(np.fft.rfft(samples))[1:].argmax()]
    return min(PITCHES, key=lambda name: abs(np.log(loudest / PITCHES[name])))


def predict(batch):
    return [pitch_of(file) for file in batch["clip"]]
