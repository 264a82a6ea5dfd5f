"""scikit-learn estimators for series, timestamps and event logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimators.aligner import ContrastiveAligner
    from .estimators.conformer import ConformerClassifier, ConformerRegressor, ConformerSegmenter
    from .estimators.hawkes import TransformerHawkesRegressor
    from .estimators.hippo import (
        HiPPOAnomalyDetector,
        HiPPOClassifier,
        HiPPOPointRegressor,
        HiPPORegressor,
        HiPPOSegmenter,
    )
    from .estimators.hippo.forecaster import HiPPOForecaster
    from .transformers.bochner import BochnerTimeEncoder
    from .transformers.event_featurizer import EventFeaturizer
    from .transformers.hippo import HiPPOFeaturizer, hippo_matrices
    from .transformers.hippo_filter_bank import HiPPOFilterBank
    from .transformers.sliding_dft import SlidingDFT
    from .transformers.stft import STFTFeaturizer
    from .transformers.zca import ZCAWhitener

__version__ = "0.3.0"

__all__ = [
    "BochnerTimeEncoder",
    "ConformerClassifier",
    "ConformerRegressor",
    "ConformerSegmenter",
    "ContrastiveAligner",
    "EventFeaturizer",
    "HiPPOAnomalyDetector",
    "HiPPOClassifier",
    "HiPPOFeaturizer",
    "HiPPOFilterBank",
    "HiPPOForecaster",
    "HiPPOPointRegressor",
    "HiPPORegressor",
    "HiPPOSegmenter",
    "STFTFeaturizer",
    "SlidingDFT",
    "TransformerHawkesRegressor",
    "ZCAWhitener",
    "hippo_matrices",
]

# Loaded on first use, so that only the neural estimators pay for importing torch.
_MODULES = {
    "BochnerTimeEncoder": ".transformers.bochner",
    "ConformerClassifier": ".estimators.conformer",
    "ConformerRegressor": ".estimators.conformer",
    "ConformerSegmenter": ".estimators.conformer",
    "ContrastiveAligner": ".estimators.aligner",
    "EventFeaturizer": ".transformers.event_featurizer",
    "HiPPOAnomalyDetector": ".estimators.hippo",
    "HiPPOClassifier": ".estimators.hippo",
    "HiPPOFeaturizer": ".transformers.hippo",
    "HiPPOFilterBank": ".transformers.hippo_filter_bank",
    "HiPPOForecaster": ".estimators.hippo.forecaster",
    "HiPPOPointRegressor": ".estimators.hippo",
    "HiPPORegressor": ".estimators.hippo",
    "HiPPOSegmenter": ".estimators.hippo",
    "STFTFeaturizer": ".transformers.stft",
    "SlidingDFT": ".transformers.sliding_dft",
    "TransformerHawkesRegressor": ".estimators.hawkes",
    "ZCAWhitener": ".transformers.zca",
    "hippo_matrices": ".transformers.hippo",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
