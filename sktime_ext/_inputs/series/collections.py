"""Collections of series, in whatever container, read into `Cases`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator

from ..arrays import as_array, is_plain_table, result_dtype
from ..frames import column_labels, is_frame, is_nested, is_nullable, list_items, plain_numbers
from ..lazy import StandIn
from ..rows import check_columns, read_rows
from . import plausibility
from .cases import Cases, check_values, without_padding
from .channels import Case, Names, find_time_channel, read_frame, read_nested

LAYOUT = "(n_cases, n_channels, n_timepoints)"
_TABLE_ADVICE = (
    "A 2D X holds one whole series per row. If its rows are time points, as in a long table, "
    "make cases of it with sktime_ext.series.to_cases(X, case=..., time=...)."
)


def read_series(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool,
    scan: bool = True,
    allow_nan: bool = False,
    time_channel: int | str | None = None,
) -> Cases:
    """Read `X`, and record on the estimator (`reset`) or check what later input must match.

    That is the number and the names of the channels, the width of a 2D table, and the rough scale
    of the values. With ``scan=False`` the caller must find NaN and infinity, by `check_values`.
    `time_channel` is a channel of timestamps, which in a table may be datetimes.
    """
    fitted_names = None if reset else getattr(estimator, "channel_names_in_", None)
    names = None if fitted_names is None else fitted_names.tolist()
    cases = _read(estimator, X, reset, names, time_channel)
    if not reset:
        _check_channels(estimator, cases)
    if time_channel is not None:
        time_channel = find_time_channel(time_channel, cases.names, cases.n_channels)
    cases = without_padding(cases)
    if scan:
        check_values(cases, allow_nan=allow_nan)
    if reset:
        estimator.n_channels_in_ = cases.n_channels
        if cases.names is not None:
            estimator.channel_names_in_ = np.array(cases.names, object)
    if isinstance(X, StandIn):
        return cases
    if reset:
        _warn_of_layout(X, cases)
        estimator._levels_ = plausibility.measure_levels(cases.data, time_channel)
    else:
        levels = getattr(estimator, "_levels_", None)
        plausibility.warn_if_rescaled(cases.data, time_channel, levels)
    return cases


def read_cases(
    X: Any, *, allow_nan: bool = False, time_channel: int | str | None = None, names: Names = None
) -> Cases:
    """Read `X` for no estimator. Named channels are put in the order of `names`, if given."""
    cases = without_padding(_read(None, X, True, names, time_channel))
    check_values(cases, allow_nan=allow_nan)
    return cases


def _read(
    estimator: BaseEstimator | None,
    X: Any,
    reset: bool,
    names: Names,
    time_channel: int | str | None,
) -> Cases:
    """Read any container, with its padding. The width of a 2D table is recorded or checked."""
    if len(getattr(X, "shape", ())) > 2:
        return _from_array(as_array(X), "array")
    if is_pandas_dataframe(X) and X.columns.nlevels > 1:
        _refuse_joined_channels(X.columns)
    if not is_plain_table(X):
        if (items := list_items(X)) is not None:
            cases = _from_list(items, names, time_channel)
            if estimator is not None and _is_list_of_rows(X, cases):
                check_columns(estimator, np.empty((0, cases.width)), reset=reset)
            return cases
        if (numbers := plain_numbers(X)) is None and is_nested(X):
            return _from_cases(read_nested(X, names, time_channel))
        if is_pandas_dataframe(X) and X.index.nlevels > 1:
            raise _multi_index_error(X.index.nlevels)
        if numbers is not None and estimator is not None:
            check_columns(estimator, X, reset=reset)
            return _from_array(numbers[:, None, :], "table")
    table = read_rows(estimator, X, reset=reset, advice=_TABLE_ADVICE)
    return _from_array(table[:, None, :], "table")


def _refuse_joined_channels(columns: Any) -> None:
    if sum(columns.unique(level).size > 1 for level in range(columns.nlevels)) > 1:
        raise ValueError(
            "The columns of X have several levels, as pivot gives for several variables, so a row "
            "would be read as one channel. If the levels are (variable, time), pass "
            "[row.unstack(0) for _, row in X.iterrows()]."
        )


def _multi_index_error(n_levels: int) -> ValueError:
    levels = 0 if n_levels == 2 else list(range(n_levels - 1))
    return ValueError(
        "X has a MultiIndex, so a row could be a case or a time point. If each row is a whole "
        "series, pass X.reset_index(drop=True). If the index is (case, time), pass "
        f"[case for _, case in X.groupby(level={levels}, sort=False, observed=True)]."
    )


def _is_list_of_rows(X: Any, cases: Cases) -> bool:
    """Say whether `X` is what a 2D array's ``tolist`` gives, which counts as a 2D table."""
    flat = isinstance(X, list | tuple) and isinstance(X[0], list) and np.ndim(X[0][:1]) == 1
    return flat and cases.lengths.min() == cases.width > 0


def _from_array(X: np.ndarray, container: Literal["table", "array"]) -> Cases:
    if X.ndim != 3 or 0 in X.shape[:2]:
        raise ValueError(f"Expected an array of shape {LAYOUT}; got shape {X.shape}.")
    return Cases(X, np.full(len(X), X.shape[2]), result_dtype(X.dtype), container, X.shape[2])


def _from_list(items: Sequence[Any], names: Names, time_channel: int | str | None) -> Cases:
    if (arrays := _plain_arrays(items)) is not None:
        return _from_arrays(arrays)
    return _from_cases(_read_items(items, names, time_channel))


def _from_arrays(data: list[np.ndarray]) -> Cases:
    if len(data) == 0:
        raise ValueError("X has no cases.")
    lengths = np.array([case.shape[1] for case in data])
    dtype = np.result_type(*map(result_dtype, {case.dtype for case in data}))
    return Cases(data, lengths, dtype, "list", int(lengths.max()))


def _plain_arrays(items: Sequence[Any]) -> list[np.ndarray] | None:
    """Pass numeric arrays of one layout whole: checking each can cost more than its transform."""
    if set(map(type, items)) != {np.ndarray}:
        return None
    if any(dtype.kind not in "fiub" for dtype in {item.dtype for item in items}):
        return None
    ranks = {item.ndim for item in items}
    if ranks == {1}:
        return [item[None] for item in items]
    alike = ranks == {2} and len(set(map(len, items))) == 1 and len(items[0]) > 0
    return list(items) if alike else None


def _read_items(
    items: Sequence[Any], names: Names, time_channel: int | str | None
) -> Iterator[Case]:
    """Read each case of a list. Without `names`, the first table with names sets the order."""
    nullable = len(items) > 1 and is_nullable(items[0])
    for index, item in enumerate(items):
        if is_frame(item):
            case = read_frame(item, f"case {index}", names, time_channel, nullable=nullable)
            names = case.names
        else:
            values = as_array(item, f"Case {index}")
            case = Case(values[None] if values.ndim == 1 else values)
        if case.values.ndim != 2 or len(case.values) == 0:
            raise ValueError(
                f"Case {index} has shape {case.values.shape}; expected (n_channels, n_timepoints) "
                "or (n_timepoints,)."
            )
        yield case


def _from_cases(each: Iterable[Case]) -> Cases:
    """Collect cases, which must agree in their channels and in the kind of their timestamps."""
    data: list[np.ndarray] = []
    names = times = None
    kinds: dict[str, int] = {}  # the first case with each kind of timestamps
    for index, case in enumerate(each):
        if data and len(case.values) != len(data[0]):
            raise ValueError(
                f"Case {index} has shape {case.values.shape} and case 0 has shape {data[0].shape}, "
                "but each case is (n_channels, n_timepoints), with the same channels. If yours are "
                "(n_timepoints, n_channels), transpose them: [case.T for case in X]."
            )
        data.append(case.values)
        names, times = names or case.names, case.times if times is None else times
        kinds.setdefault("number" if case.times is None else case.times.kind, index)
    cases = _from_arrays(data)
    if len(kinds) > 1 and cases.lengths.min() > 0:
        found = " and ".join(f"{kind}s in case {index}" for kind, index in kinds.items())
        raise ValueError(f"The time channel holds {found}. Use one kind in all cases.")
    return replace(cases, names=names, times=times)


def _check_channels(estimator: BaseEstimator, cases: Cases) -> None:
    if cases.n_channels == estimator.n_channels_in_:
        return
    advice = (
        "A 2D X is (n_cases, n_timepoints) with one channel; pass a single case as [case]."
        if cases.container == "table"
        else f"If the time and channel axes are swapped, transpose them: {_transposition(cases)}."
    )
    raise ValueError(
        f"X has {cases.n_channels} channels, but {type(estimator).__name__} was fitted on "
        f"{estimator.n_channels_in_}. Series are read as {LAYOUT}. {advice}"
    )


def _warn_of_layout(X: Any, cases: Cases) -> None:
    plausibility.warn_of_row_numbers(column_labels(X) if is_frame(X) else cases.names or [])
    if cases.container != "table":
        if cases.names is None:  # named columns leave no doubt which axis is the channels
            longest = int(cases.lengths.max())
            plausibility.warn_if_transposed(cases.n_channels, longest, _transposition(cases))
    elif isinstance(cases.data, np.ndarray):
        plausibility.warn_if_long_table(cases.data[:, 0], column_labels(X) if is_frame(X) else [])


def _transposition(cases: Cases) -> str:
    return "[case.T for case in X]" if cases.container == "list" else "X.transpose(0, 2, 1)"
