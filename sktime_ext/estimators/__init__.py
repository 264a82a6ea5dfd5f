"""The neural estimators and the training path that they share."""
