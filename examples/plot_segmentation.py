"""
Labelling a recording
=====================

A simulated wrist sensor records a person who stands, lies, walks and runs. Only a part of each
training recording is labelled. ``HiPPOSegmenter`` then labels every time point of a new one.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sktime_ext import HiPPOSegmenter
from sktime_ext.plot import SegmentationDisplay

RATE = 25  # samples per second
# Steps per second, the size of the swing, and the arm's angle from the vertical.
ACTIVITIES = {"stand": (0, 0, 0), "lie": (0, 0, 1.4), "walk": (1.8, 0.3, 0), "run": (2.8, 0.7, 0.6)}
rng = np.random.default_rng(0)


def record(n_bouts):
    names = rng.choice(list(ACTIVITIES), n_bouts)
    lengths = rng.integers(3 * RATE, 12 * RATE, n_bouts)
    settings = np.array([ACTIVITIES[name] for name in names]) * rng.normal(1, 0.1, (n_bouts, 3))
    pace, swing, angle = np.repeat(settings, lengths, axis=0).T
    phase = 2 * np.pi * np.cumsum(pace) / RATE
    signal = {
        "along": np.cos(angle) + swing * np.sin(phase),
        "across": np.sin(angle) + swing * np.sin(phase / 2),
    }
    return pd.DataFrame(signal) + rng.normal(0, 0.1, (len(phase), 2)), np.repeat(names, lengths)


X, y = zip(*(record(20) for _ in range(4)), strict=True)
y = [np.where(np.arange(len(labels)) % 1000 < 300, "?", labels) for labels in y]
model = HiPPOSegmenter(unlabelled="?", random_state=0).fit(X, y)

recording, labels = record(12)
print(f"Accuracy on a new recording: {model.score([recording], [labels]):.1%}")
SegmentationDisplay.from_estimator(model, recording, labels)
plt.show()
