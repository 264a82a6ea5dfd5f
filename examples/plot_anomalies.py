"""
Finding an irregular heartbeat
==============================

An electrocardiogram from the MIT-BIH Arrhythmia Database (Moody and Mark 2001;
PhysioNet), which sktime carries. ``HiPPOAnomalyDetector`` learns from its first half, without
labels, and then scores all of it.
"""

from importlib.resources import files

import matplotlib.pyplot as plt
import pandas as pd

from sktime_ext import HiPPOAnomalyDetector
from sktime_ext.plot import AnomalyDisplay

table = pd.read_csv(files("sktime.datasets") / "data/mitdb/mitdb.csv")
recording, annotated = table[["data"]], table.index[table["label"] == 1]

known = recording[: len(recording) // 2]
detector = HiPPOAnomalyDetector().fit([known])
print(f"At the default threshold: {len(detector.find([recording]))} stretches")

# %%
# The default threshold is cautious after only a dozen beats, and an early beat is a mild anomaly.
# It still has the highest score, and a threshold a little above all training scores finds it.

detector.threshold_ = 1.2 * detector.score_points([known])[0].max()
print(detector.find([recording]))
print(f"The database's annotation runs from {annotated[0]} to {annotated[-1]}.")
AnomalyDisplay.from_estimator(detector, recording)
plt.show()
