"""The Conformer estimators."""

from .classifier import ConformerClassifier
from .regressor import ConformerRegressor

__all__ = ["ConformerClassifier", "ConformerRegressor"]

# Saved models and skops' lists of trusted types name the classes by this module.
ConformerClassifier.__module__ = ConformerRegressor.__module__ = __name__
