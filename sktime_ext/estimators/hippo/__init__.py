"""The quick estimators, which read HiPPO's features and train no network."""

from .whole_cases import HiPPOClassifier, HiPPORegressor

__all__ = ["HiPPOClassifier", "HiPPORegressor"]

# Saved models name these classes by this path, and skops' users trust them by it.
HiPPOClassifier.__module__ = HiPPORegressor.__module__ = __name__
