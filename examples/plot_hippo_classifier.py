"""
A quick classifier on messy series
==================================

Simulated vibration records differ in length and in loudness, have gaps, and hold a few readings of
-9999. A worn bearing adds faint, repeated knocks. ``HiPPOClassifier`` takes them as they are.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import CalibrationDisplay

from sktime_ext import HiPPOClassifier

rng = np.random.default_rng(0)


def record(is_worn):
    t = np.arange(rng.integers(200, 400))
    x = np.sin(rng.uniform(0.1, 0.15) * t + rng.uniform(0, 7)) + 0.3 * rng.normal(size=len(t))
    if is_worn:
        since_knock = (t + rng.integers(40)) % 40
        x += rng.uniform(0.3, 1.2) * np.exp(-since_knock / 6) * np.sin(1.2 * since_knock)
    x *= rng.lognormal()
    x[rng.random(len(t)) < 0.001] = -9999
    x[rng.random(len(t)) < 0.05] = np.nan
    return x


y = rng.choice(["sound", "worn"], 1200)
X = [record(label == "worn") for label in y]
model = HiPPOClassifier(random_state=0).fit(X[:400], y[:400])
print(f"Accuracy on new records: {model.score(X[400:], y[400:]):.0%}")

# %%
# Some knocks are too faint to find. The probabilities say so: of the records given a certain chance
# of wear, about that share are worn.

figure, axes = plt.subplot_mosaic(
    [["sound", "calibration"], ["worn", "calibration"]], figsize=(10, 4), layout="constrained"
)
for label in model.classes_:
    example = X[np.flatnonzero(y == label)[0]]
    axes[label].plot(np.where(example == -9999, np.nan, example), linewidth=0.8)
    axes[label].set(title=f"A {label} bearing", xlabel="Time point")
CalibrationDisplay.from_estimator(model, X[400:], y[400:], ax=axes["calibration"])
plt.show()
