"""
From a CSV log to a forecast with intervals
===========================================

A help desk logs each step of each ticket. ``TransformerHawkesRegressor`` learns from the log, and
says for each open ticket when its next step will come, and what it will be.

With no argument the log is simulated. The argument is a CSV file with the columns ``sequence``,
``time`` and ``type``, or a folder with ``events/helpdesk.csv.gz`` (Tax, Verenich, La Rosa and Dumas
2017; see ``benchmarks/bench_hawkes.py``).
"""

import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.events import hold_out_last, to_sequences


def simulate_csv(n_tickets=1000):
    """Each step has its own typical wait, and the desk works from 8:00 to 18:00."""
    hours = {"assign": 0.3, "ask": 2, "answer": 9, "escalate": 4, "fix": 30, "close": 1.5}
    routes = [["close"], ["ask", "answer", "close"], ["escalate", "fix", "close"]]
    rng, rows = np.random.default_rng(0), []
    for ticket in range(n_tickets):
        steps = ["assign", *routes[rng.integers(3)]]
        worked = np.cumsum([rng.uniform(0, 2000), *(rng.gamma(3, hours[s] / 3) for s in steps)])
        times = pd.to_datetime(worked // 10 * 24 + 8 + worked % 10, unit="h", origin="2024-01-01")
        rows += zip([ticket] * len(times), times.round("s"), ["open", *steps], strict=True)
    return io.StringIO(pd.DataFrame(rows, columns=["sequence", "time", "type"]).to_csv(index=False))


source = Path(sys.argv[1]) if len(sys.argv) > 1 else simulate_csv()
if isinstance(source, Path) and source.is_dir():
    source = source / "events" / "helpdesk.csv.gz"
log = pd.read_csv(source, sep=None, engine="python", skipinitialspace=True, encoding="utf-8-sig")
print(log.head())

# %%
# One sample is one ticket. The timestamps are still text, and the rows may be in any order.
# Every ticket in this log is closed, which ``end=np.inf`` says.

tickets = to_sequences(log, time="time", sequence="sequence", type="type", end=np.inf)
train, test = train_test_split(tickets, random_state=0)
model = TransformerHawkesRegressor(random_state=0).fit(train)
print(pd.Series(model.evaluate(test)).round(3).to_string())

# %%
# Stop each test ticket at a random step, and forecast the next. Waits are in seconds.

rng = np.random.default_rng(0)
histories, waits = hold_out_last([t.head(rng.integers(1, len(t)) + 1) for t in test if len(t) > 1])
forecast = pd.DataFrame(
    model.predict_quantiles(histories, [0.05, 0.5, 0.95]) / 3600,
    index=[history.name for history in histories],
    columns=["earliest", "median", "latest"],
).assign(came=waits / 3600, next_step=model.predict_type(histories))
inside = forecast["came"].between(forecast["earliest"], forecast["latest"])
print(forecast.head().round(2))
print(f"The 90% intervals hold {inside.mean():.0%} of {len(inside)} waits.")

# %%
# The intervals follow the ticket's state and the clock: a wait that may run into the night is long.

shown = forecast.head(40).sort_values("median")
rows = np.arange(len(shown))
_, ax = plt.subplots(figsize=(7, 6), layout="constrained")
ax.hlines(rows, shown["earliest"], shown["latest"], lw=4, alpha=0.35, label="90% interval")
ax.plot(shown["median"], rows, "|", color="C0", label="median")
ax.plot(shown["came"].clip(lower=1 / 3600), rows, ".", color="C3", label="what happened")
ax.set_yticks(rows, [f"{name}: {step}" for name, step in shown["next_step"].items()], fontsize=7)
ax.set(xscale="log", xlabel="Hours until the next step", ylabel="Ticket and likeliest next step")
ax.legend()
plt.show()
