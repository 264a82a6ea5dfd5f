"""What every estimator shares: all-or-nothing fits, parameter checks."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, check_scalar

from ._saved import Versioned

MAX_OUTPUT_BYTES = 2**37


class Estimator(Versioned, BaseEstimator):
    """An estimator whose state is arrays and plain values, free of scikit-learn's version."""

    @contextmanager
    def _fitting(self, *, resume: bool = False) -> Iterator[None]:
        """Wrap the body of `fit`, so that a failure never leaves half a model.

        Fitted attributes end in an underscore. A fresh fit drops them first, and ends unfitted
        if it fails. With `resume` they stay and a failure puts them back, so the body must
        rebind them and not change them in place.
        """
        if not resume:
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


def read_random_state(random_state: Any) -> np.random.RandomState:
    """Return scikit-learn's generator for `random_state`, also for sktime's 256-bit seeds."""
    if isinstance(random_state, Integral) and int(random_state) >= 2**32:
        return np.random.RandomState(np.random.MT19937(int(random_state)))
    return check_random_state(random_state)


def draw_seed(random_state: Any) -> int:
    """Return one seed from a ``random_state`` parameter."""
    return int(read_random_state(random_state).randint(2**31))


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Refuse a parameter that is none of `choices`."""
    value = value.item() if isinstance(value, np.generic) else value  # as parameter grids give
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(value: Any, name: str, *, at_most: int | None = None, or_: Any = ()) -> None:
    """Refuse a parameter that is neither a positive integer nor one of the values `or_`."""
    if or_ and (value is None or isinstance(value, str)):
        if value not in or_:
            others = " or ".join(map(repr, or_))
            raise ValueError(f"{name} must be a positive integer or {others}; got {value!r}.")
    else:
        check_scalar(value, name, Integral, min_val=1, max_val=at_most)


def report_outliers(is_ignored: np.ndarray, what: str, name: Callable[[int], str]) -> np.ndarray:
    """Warn of the outliers that a fit leaves out, and return their positions for ``ignored_``."""
    positions = np.flatnonzero(is_ignored)
    if len(positions):
        warnings.warn(
            f"{len(positions)} outlier(s) left out of the fit: {what} in "
            f"{', '.join(map(name, positions[:5].tolist()))}, far from all others with nothing to "
            "explain it. See ignored_ for the positions, or pass ignore_outliers=False.",
            stacklevel=4,
        )
    return positions


def check_output_size(n_bytes: float, advice: str) -> None:
    """Refuse an output past the size limit, before it is allocated."""
    if n_bytes > MAX_OUTPUT_BYTES:
        raise ValueError(
            f"The output would take {n_bytes / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_OUTPUT_BYTES // 2**30} GiB. {advice}"
        )
