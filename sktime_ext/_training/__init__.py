"""The one skorch training path of every neural estimator."""
