"""
A look inside each estimator
============================

The displays of :mod:`sktime_ext.plot` that look inside a fitted estimator, on simulated data.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sktime_ext import (
    BochnerTimeEncoder,
    ConformerClassifier,
    HiPPOFeaturizer,
    STFTFeaturizer,
    TransformerHawkesRegressor,
    ZCAWhitener,
    plot,
)
from sktime_ext.datasets import make_hawkes

rng = np.random.default_rng(0)

# %%
# Spectrogram
# -----------
# A rising tone over a steady hum.

t = np.arange(16_000) / 8000
sound = np.sin(2 * np.pi * 800 * t**2) + 0.1 * np.sin(2 * np.pi * 440 * t)
sound += rng.normal(0, 0.01, len(t))
stft = STFTFeaturizer(n_fft=256, sample_rate=8000).fit([sound])
plot.SpectrogramDisplay.from_estimator(stft, sound)

# %%
# HiPPO reconstruction
# --------------------
# Twenty-four numbers hold all of a random walk coarsely, or its last fifth finely.

walk = rng.normal(size=500).cumsum()
whole, recent = HiPPOFeaturizer(24).fit([walk]), HiPPOFeaturizer(24, "legt", 100).fit([walk])
display = plot.ReconstructionDisplay.from_estimator(whole, walk)
plot.ReconstructionDisplay.from_estimator(recent, walk, ax=display.ax_, show_series=False)

# %%
# Whitening
# ---------
# On held-out rows the covariance is the identity only up to sampling error.

table = pd.DataFrame(rng.normal(size=(600, 8)).cumsum(axis=1)).add_prefix("sensor ")
plot.WhiteningDisplay.from_estimator(ZCAWhitener().fit(table[:300]), table[300:])

# %%
# Time kernel
# -----------
# Times are most alike a whole number of weeks apart, and next most a whole number of days.

hours = pd.DataFrame({"timestamp": pd.date_range("2024-01-01", periods=1000, freq="h")})
encoder = BochnerTimeEncoder(periods=["1D", "7D"], n_harmonics=4).fit(hours)
plot.TimeKernelDisplay.from_estimator(encoder)

# %%
# Training curves and attention
# -----------------------------
# The class is the sign of a bump that may lie anywhere.

sign, place = rng.choice([-1, 1], 200), rng.uniform(10, 86, 200)
X = sign[:, None] * 2 * np.exp(-(((np.arange(96) - place[:, None]) / 3) ** 2))
X += rng.normal(0, 0.6, X.shape)
conformer = ConformerClassifier(
    d_model=16, n_layers=2, n_heads=2, max_epochs=15, early_stopping=True, random_state=0
).fit(X, sign)
plot.TrainingCurveDisplay.from_estimator(conformer)
display = plot.AttentionDisplay.from_estimator(conformer, X[0])
display.figure_.suptitle(f"A bump at sample {place[0]:.0f}")

# %%
# Intensity and goodness of fit
# -----------------------------
# Each event raises the rate of more. Under a true model the rescaled waits lie on the diagonal.

sequences = make_hawkes(150, random_state=0)
hawkes = TransformerHawkesRegressor(d_model=16, n_layers=1, max_epochs=15, random_state=0)
hawkes.fit(sequences[:120])
plot.IntensityDisplay.from_estimator(hawkes, sequences[120], events=slice(25))
plot.GoodnessOfFitDisplay.from_estimator(hawkes, sequences[120:])
plt.show()
