"""HiPPO (Gu et al. 2020): a signal's history as coefficients in an orthonormal basis."""
