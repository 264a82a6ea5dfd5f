"""The Transformer Hawkes process, as a scikit-learn estimator."""

from .regressor import TransformerHawkesRegressor

__all__ = ["TransformerHawkesRegressor"]

TransformerHawkesRegressor.__module__ = __name__  # the path that saved models name
