"""
A tone that changes: FFT, STFT and HiPPO
========================================

A simulated tone steps from 10 to 20 Hz halfway through two seconds. Three transforms keep
different things of it.
"""

import matplotlib.pyplot as plt
import numpy as np

from sktime_ext import HiPPOFeaturizer, STFTFeaturizer
from sktime_ext.plot import ReconstructionDisplay, SpectrogramDisplay

RATE = 500
t = np.arange(2 * RATE) / RATE
tone = np.sin(2 * np.pi * np.where(t < 1, 10, 20) * t)

# %%
# The magnitudes of one FFT show both frequencies, and would be the same for the tone played
# backwards. The short-time transform also shows when.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
left.plot(np.fft.rfftfreq(len(t), 1 / RATE), np.abs(np.fft.rfft(tone)))
left.set(xlim=(0, 40), xlabel="Frequency (Hz)", ylabel="Magnitude", title="One FFT")
stft = STFTFeaturizer(512, hop_length=8, win_length=200, sample_rate=RATE, scale="magnitude")
SpectrogramDisplay.from_estimator(stft.fit([tone]), tone, ax=right)
right.set(ylim=(0, 40), title="STFT")

# %%
# HiPPO keeps the waveform itself, here in 96 numbers. ``legs`` spreads them over all history, which
# is too few for 20 Hz at its middle. The windowed measures spend them on the last 1.2 seconds
# and forget the rest. ``lagt`` weighs the present most, and is lost after 15 of its windows.

case = np.array([t, tone])
windows = {"legs": None, "legt": 1.2, "chebt": 1.2, "fout": 1.2, "lagt": 0.015}
figure, axes = plt.subplots(5, figsize=(10, 8), sharex=True, sharey=True, layout="constrained")
for ax, (measure, window) in zip(axes, windows.items(), strict=True):
    hippo = HiPPOFeaturizer(96, measure, window, time_channel=0).fit([case])
    ReconstructionDisplay.from_estimator(hippo, case, n_timepoints=len(t), ax=ax)
    ax.set(xlabel="Time (s)", ylim=(-1.8, 1.8))
    ax.label_outer()
plt.show()
