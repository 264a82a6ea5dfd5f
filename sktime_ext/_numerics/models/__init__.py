"""The models under the quick estimators, with their held-out predictions and their stack."""
