"""
Who comes back, how often, and why
==================================

A shop logs each customer's visits, orders and complaints. Some customers have left for good, and
the log does not say which. ``TransformerHawkesRegressor`` learns from their silence, and forecasts
the next quarter for each of them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sktime_ext import TransformerHawkesRegressor
from sktime_ext.events import to_sequences
from sktime_ext.plot import ForecastDisplay, InfluenceDisplay


def simulate_log(n_customers=1000):
    """A visit may lead to an order, and an order to a complaint, after which many leave."""
    rng, rows = np.random.default_rng(0), []
    for customer in range(n_customers):
        day, plan = rng.uniform(0, 270), rng.choice(["basic", "plus"])
        while day < 455:
            rows.append((customer, day, "visit", plan))
            leaving = 0.03
            if rng.random() < 0.5:
                day += rng.exponential(1)
                rows.append((customer, day, "order", plan))
                if rng.random() < 0.2:
                    day, leaving = day + rng.exponential(3), 0.5
                    rows.append((customer, day, "complaint", plan))
            day += (
                np.inf if rng.random() < leaving else rng.exponential(15 if plan == "plus" else 40)
            )
    log = pd.DataFrame(rows, columns=["customer", "time", "event", "plan"])
    return log.assign(time=pd.to_datetime(log["time"], unit="D", origin="2024-01-01").dt.round("s"))


log, today = simulate_log(), pd.Timestamp("2024-12-31")
past, future = log[log["time"] < today], log[log["time"].between(today, "2025-03-31")]
print(past.head())

# %%
# One sample is one customer. Each is taken to have been observed until the log's last time.

customers = to_sequences(past, time="time", sequence="customer", type="event", features=["plan"])
model = TransformerHawkesRegressor(max_epochs=20, random_state=0).fit(customers)

counts = model.predict_count(customers, "90D", by_type=True, n_samples=64)
forecast = pd.DataFrame(counts, [customer.name for customer in customers], model.types_)
forecast["back in 30 days"] = model.predict_event_proba(customers, "30D")
forecast["back ever"] = model.predict_event_proba(customers)
print(forecast.head().round(2))
totals = {"forecast": forecast[model.types_].sum(), "happened": future["event"].value_counts()}
print(pd.DataFrame(totals).round())

# %%
# On the left is the forecast for the customer with the most expected orders. On the right, a visit
# causes orders, an order causes complaints, and a complaint costs later visits.

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
ForecastDisplay.from_estimator(model, customers[forecast["order"].argmax()], "90D", ax=left)
InfluenceDisplay.from_estimator(model, customers, ax=right)
plt.show()
