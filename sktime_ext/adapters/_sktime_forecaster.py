"""sktime's forecaster around ours. Its keys and times are an index; ours are columns."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon

_CONTAINERS = ["pd.DataFrame", "pd-multiindex", "pd_multiindex_hier"]
_N_TO_TELL_STEP = 20  # times, which tell business days from days


class SktimeForecaster(BaseForecaster):
    """A :class:`~sktime_ext.HiPPOForecaster` as an sktime forecaster, with one model for a panel.

    Parameters
    ----------
    estimator : HiPPOForecaster
        A clone of it is fitted. Its `time` and `series` are taken from the index of y, and a
        `horizon` of "auto" from the `fh` of `fit`, if that is given.

    Examples
    --------
    >>> from sktime.datasets import load_airline
    >>> from sktime_ext import HiPPOForecaster
    >>> from sktime_ext.adapters import to_sktime
    >>> to_sktime(HiPPOForecaster()).fit(load_airline(), fh=[1, 2]).predict().index
    PeriodIndex(['1961-01', '1961-02'], dtype='period[M]', name='Period')
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "sktime_ext",
        "maintainers": "sktime_ext",
        "y_inner_mtype": _CONTAINERS,
        "X_inner_mtype": _CONTAINERS,
        "requires-fh-in-fit": False,
        "capability:missing_values": True,
        "capability:pred_int": True,
        "capability:update": True,
    }

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        super().__init__()

    def _fit(self, y: pd.DataFrame, X: Any = None, fh: Any = None) -> Any:
        *keys, time = _level_names(y.index)
        model = clone(self.estimator).set_params(time=time, series=keys)
        if model.horizon == "auto" and fh is not None and (fh.is_relative or self._has_steps()):
            model.set_params(horizon=max(1, int(max(fh.to_relative(self.cutoff)))))
        self.estimator_ = model.fit(_long_table(y.index, X), y.iloc[:, 0])
        self._instances = _one_row_each(y)
        return self

    def _update(self, y: pd.DataFrame, X: Any = None, update_params: bool = True) -> Any:
        self.estimator_.update(_long_table(y.index, X), y.iloc[:, 0])
        self._instances = _one_row_each(pd.concat([self._instances, _one_row_each(y)]))
        return self

    def _predict(self, fh: Any, X: Any = None) -> pd.DataFrame:
        index = self._rows_ahead(fh)
        medians = self.estimator_.predict(_long_table(index, X))
        return pd.DataFrame(medians, index, self._instances.columns)

    def _predict_quantiles(self, fh: Any, X: Any, alpha: list[float]) -> pd.DataFrame:
        index = self._rows_ahead(fh)
        # sktime allows the levels 0 and 1, at which a quantile is infinite.
        levels = np.clip(alpha, 1e-9, 1 - 1e-9)
        quantiles = self.estimator_.predict_quantiles(_long_table(index, X), levels)
        return pd.DataFrame(quantiles, index, self._get_columns("predict_quantiles", alpha=alpha))

    def _has_steps(self) -> bool:
        """Say whether sktime can count steps from the cutoff. A panel of datetimes has no freq."""
        return not isinstance(self.cutoff, pd.DatetimeIndex) or self.cutoff.freq is not None

    def _rows_ahead(self, fh: Any) -> pd.Index:
        cutoff = self.cutoff
        if fh.is_relative and not self._has_steps():
            times = self.estimator_.future(_N_TO_TELL_STEP).iloc[:_N_TO_TELL_STEP, -1]
            cutoff = pd.DatetimeIndex(cutoff, freq=pd.DatetimeIndex(times, freq="infer").freq)
            fh = ForecastingHorizon(fh.to_pandas(), freq=cutoff.freq)
        return fh.get_expected_pred_idx(self._instances, cutoff)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return the settings for sktime's estimator checks."""
        from ..estimators.hippo.forecaster import HiPPOForecaster  # loads torch

        return [{"estimator": HiPPOForecaster(each, max_iter=2)} for each in ("auto", 2)]


def _level_names(index: pd.Index) -> list[str]:
    return [f"index level {level}" for level in range(index.nlevels)]


def _one_row_each(y: pd.DataFrame) -> pd.DataFrame:
    """Return a row of each instance, which is all that names the rows of a forecast."""
    return y[~y.index.droplevel(-1).duplicated()] if y.index.nlevels > 1 else y.iloc[:1]


def _long_table(index: pd.Index, X: pd.DataFrame | None) -> pd.DataFrame:
    """Return the keys and times of `index`, and the rows of X there."""
    table = pd.DataFrame({n: index.get_level_values(i) for i, n in enumerate(_level_names(index))})
    if X is None:
        return table
    rows = X.reindex(index if X.index.nlevels > 1 else index.get_level_values(-1))
    return table.join(rows.reset_index(drop=True))
