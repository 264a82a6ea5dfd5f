"""Plots of fitted estimators, in the manner of scikit-learn's displays; they need matplotlib."""

from ._anomalies import AnomalyDisplay
from ._event_forecasts import ForecastDisplay, InfluenceDisplay
from ._events import GoodnessOfFitDisplay, IntensityDisplay
from ._forecasts import SeriesForecastDisplay
from ._intervals import IntervalDisplay
from ._networks import AttentionDisplay, TrainingCurveDisplay
from ._predictions import OcclusionDisplay, SegmentationDisplay
from ._series import ReconstructionDisplay, SpectrogramDisplay
from ._tables import TimeKernelDisplay, WhiteningDisplay

__all__ = [
    "AnomalyDisplay",
    "AttentionDisplay",
    "ForecastDisplay",
    "GoodnessOfFitDisplay",
    "InfluenceDisplay",
    "IntensityDisplay",
    "IntervalDisplay",
    "OcclusionDisplay",
    "ReconstructionDisplay",
    "SegmentationDisplay",
    "SeriesForecastDisplay",
    "SpectrogramDisplay",
    "TimeKernelDisplay",
    "TrainingCurveDisplay",
    "WhiteningDisplay",
]
