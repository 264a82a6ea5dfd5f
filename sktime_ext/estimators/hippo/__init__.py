"""The quick models, on HiPPO's memory: of whole cases, time points, anomalies and forecasts."""

from .anomalies import HiPPOAnomalyDetector
from .time_points import HiPPOPointRegressor, HiPPOSegmenter
from .whole_cases import HiPPOClassifier, HiPPORegressor

__all__ = [
    "HiPPOAnomalyDetector",
    "HiPPOClassifier",
    "HiPPOPointRegressor",
    "HiPPORegressor",
    "HiPPOSegmenter",
]

# Saved models name these classes by this path, and skops' users trust them by it.
for _name in __all__:
    globals()[_name].__module__ = __name__
