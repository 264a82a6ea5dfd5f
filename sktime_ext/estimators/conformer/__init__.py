"""The Conformer estimators."""

from .classifier import ConformerClassifier
from .regressor import ConformerRegressor
from .segmenter import ConformerSegmenter

__all__ = ["ConformerClassifier", "ConformerRegressor", "ConformerSegmenter"]

# Saved models and skops' lists of trusted types name the classes by this module.
for _estimator in (ConformerClassifier, ConformerRegressor, ConformerSegmenter):
    _estimator.__module__ = __name__
