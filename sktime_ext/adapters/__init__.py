"""The series estimators as sktime's and aeon's own. Each library is imported on first use."""

from typing import Any

from sklearn.base import BaseEstimator

from ._traits import traits

__all__ = ["to_aeon", "to_sktime"]


def to_sktime(estimator: BaseEstimator) -> Any:
    """Wrap an estimator as an sktime transformer, classifier, regressor, detector or forecaster.

    Parameters
    ----------
    estimator : estimator
        Any series estimator of this package, or a scikit-learn Pipeline that starts with one.

    Returns
    -------
    adapter : sktime estimator
        Unfitted. It takes sktime's containers and fits a clone, `estimator_`. The parameters are
        ``estimator__<name>``.

    See Also
    --------
    to_aeon : The same for aeon.
    """
    if hasattr(estimator, "future") and isinstance(estimator, BaseEstimator):
        from ._sktime_forecaster import SktimeForecaster

        return SktimeForecaster(estimator)
    from . import _sktime

    return _sktime.ADAPTERS[traits(estimator).role](estimator)


def to_aeon(estimator: BaseEstimator) -> Any:
    """Wrap an estimator as an aeon collection transformer, classifier, regressor or segmenter.

    Parameters
    ----------
    estimator : estimator
        Any series estimator of this package, or a scikit-learn Pipeline that starts with one.

    Returns
    -------
    adapter : aeon estimator
        Unfitted. It takes aeon's containers and fits a clone, `estimator_`. The parameters are
        ``estimator__<name>``.

    See Also
    --------
    to_sktime : The same for sktime.
    """
    from . import _aeon

    found = traits(estimator)
    return _aeon.ADAPTERS["invertible" if found.invertible else found.role](estimator)
