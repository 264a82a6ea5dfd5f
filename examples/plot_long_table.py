"""
From a long table to an explained prediction
============================================

A simulated maintenance log has one row per sensor reading, at irregular times. Pumps that went on
to fail had a short spell of vibration. The model is told neither the sensor nor the time.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, cross_val_score

from sktime_ext import HiPPOClassifier
from sktime_ext.plot import OcclusionDisplay
from sktime_ext.series import to_cases

rng = np.random.default_rng(0)


def simulate(pump, failed):
    """Return two days of one pump's readings."""
    start, spell = pd.Timestamp("2024-03-01") + pd.Timedelta(days=pump), rng.uniform(6, 42)
    parts = []
    for sensor, level, count in [
        ("pressure", 5, 200),
        ("temperature", 60, 60),
        ("vibration", 2, 300),
    ]:
        hours = rng.uniform(0, 48, count)
        values = level * (1 + 0.05 * np.sin(2 * np.pi * hours / 24) + rng.normal(0, 0.05, count))
        if failed and sensor == "vibration":
            values += 0.5 * (abs(hours - spell) < 2)
        times = start + pd.to_timedelta(hours, "h")
        parts.append(pd.DataFrame({"time": times, "sensor": sensor, "reading": values}))
    return pd.concat(parts).assign(pump=f"P{pump}", site=pump % 5, failed=failed)


log = pd.concat([simulate(pump, pump % 2 == 1) for pump in range(100)]).sort_values("time")
log.head()

# %%
# One call puts each pump on a half-hourly grid, with NaN where a sensor gave no reading. The label
# and the site stay aligned with the cases, so whole sites can be held out.

layout = {"case": "pump", "time": "time", "variable": "sensor", "value": "reading"}
X, info = to_cases(log, **layout, keep=["failed", "site"], every="30min")
model = HiPPOClassifier(random_state=0)
scores = cross_val_score(model, X, info["failed"], groups=info["site"], cv=GroupKFold(5))
print(f"Accuracy on unseen sites: {scores.mean():.0%}")

# %%
# A new pump has lost its temperature sensor. ``channels`` gives it the model's channels all the
# same, and occlusion shows what the prediction rests on.

model.fit(X, info["failed"])
new_log = simulate(100, failed=True).query("sensor != 'temperature'")
new, _ = to_cases(new_log, **layout, channels=model.channel_names_in_, every="30min")
display = OcclusionDisplay.from_estimator(model, new[0], target=True)
display.figure_.suptitle(f"Probability of failure: {model.predict_proba(new)[0, 1]:.0%}")
plt.show()
