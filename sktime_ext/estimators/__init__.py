"""The estimators that predict. Only those that train a network load torch."""
