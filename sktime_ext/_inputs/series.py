"""Collections of series, in whatever container, read into `Cases`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import narwhals.dependencies as frames
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .arrays import as_array, is_tensor, result_dtype

_is_tensor = is_tensor

LAYOUT = "(n_cases, n_channels, n_timepoints)"
_SCAN_SAMPLES = 2**18


@dataclass(frozen=True)
class Cases:
    """Series as views of the user's memory: any real type and strides, never to be written."""

    data: np.ndarray | list[np.ndarray]  # 3D only if all cases are equally long; else (c, n_i) each
    lengths: np.ndarray  # (n_cases,), without NaN padding
    dtype: np.dtype  # of the results: float32 or float64
    container: Literal["table", "array", "list"]  # 2D; 3D; list, object array or nested frame
    width: int  # the longest case, with its NaN padding
    padded_lengths: np.ndarray | None = None  # (n_cases,), if any case had NaN padding

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.data)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.data[index]

    @property
    def n_channels(self) -> int:
        return self.data[0].shape[0]

    def as_sequences(self, results: np.ndarray | list[np.ndarray]) -> Any:
        """Return one 2D result a case as a list if the input was one, or else NaN-padded 3D."""
        if self.container == "list":
            return list(results)
        if isinstance(results, np.ndarray):
            return results
        shape = len(results), results[0].shape[0], max(result.shape[1] for result in results)
        padded = np.full(shape, np.nan, results[0].dtype)
        for row, result in zip(padded, results, strict=True):
            row[:, : result.shape[1]] = result
        return padded


def read_series(
    estimator: BaseEstimator, X: Any, *, reset: bool, scan: bool = True, allow_nan: bool = False
) -> Cases:
    """Read `X`, and record (`reset`) or check the estimator's channel count and table width.

    With ``scan=False`` the values inside the cases are not looked at, and it is for the caller
    to use `check_values`.
    """
    X = as_array(X) if is_tensor(X) or np.ma.isMaskedArray(X) else X
    items = _list_items(X)
    if items is not None:
        cases = _from_list(items)
        if reset and _is_nested_table(items, cases):
            estimator.n_features_in_ = cases.width
    elif len(getattr(X, "shape", ())) > 2:
        cases = _from_array(as_array(X), "array")
    else:
        cases = _from_array(_read_table(estimator, X, reset)[:, None, :], "table")
    if reset:
        estimator.n_channels_in_ = cases.n_channels
    else:
        _check_channels(estimator, cases)
    cases = _without_padding(cases)
    if scan:
        check_values(cases, allow_nan=allow_nan)
    return cases


def read_cases(X: Any, *, allow_nan: bool = False) -> Cases:
    """Read `X` by itself, with nothing to record or to compare it with."""
    return read_series(BaseEstimator(), X, reset=True, allow_nan=allow_nan)


def check_values(cases: Cases, *, allow_nan: bool = False) -> None:
    """Raise an error that names the first case with infinity or NaN, in bounded memory."""
    is_bad = np.isinf if allow_nan else lambda block: ~np.isfinite(block)
    for first, start, block in _blocks(cases):
        if block.dtype.kind == "f" and (bad := is_bad(block)).any():
            case, channel, time = np.argwhere(bad)[0]
            fault = "NaN" if np.isnan(block[case, channel, time]) else "infinity"
            advice = " NaN may only pad the end of a case, in all its channels." * (fault == "NaN")
            raise ValueError(
                f"Case {first + case} contains {fault} at channel {channel}, time point "
                f"{start + time}.{advice}"
            )


def _is_frame(values: Any) -> bool:
    return frames.is_pandas_dataframe(values) or frames.is_polars_dataframe(values)


def _list_items(X: Any) -> Sequence[Any] | None:
    """Return the cases of a container that holds them one by one, and None for any other."""
    if isinstance(X, list | tuple):
        return X if len(X) == 0 or hasattr(X[0], "__len__") else None
    if not (isinstance(X, np.ndarray) or _is_frame(X) or hasattr(X, "to_numpy")) or 0 in X.shape:
        return None
    first = np.asarray(X.head(1) if hasattr(X, "head") else X[:1] if X.ndim else X)
    if first.dtype != object or first.ndim not in (1, 2) or np.ndim(first.flat[0]) == 0:
        return None
    cells = np.asarray(X)
    return list(cells) if cells.ndim == 1 else [list(row) for row in cells]


def _is_nested_table(items: Sequence[Any], cases: Cases) -> bool:
    """Whether this is what a 2D array's ``tolist`` gives, which scikit-learn holds to its width."""
    flat = isinstance(items[0], list) and np.ndim(items[0][:1]) == 1
    return flat and cases.lengths.min() == cases.width


def as_at_fit(estimator: BaseEstimator, X: Any) -> np.ndarray | None:
    """Return the numbers of a table whose columns are plainly the fitted ones, or else None.

    validate_data has nothing to refuse there, and costs far more than a small transform.
    """
    names = vars(estimator).get("feature_names_in_")
    if frames.is_pandas_dataframe(X):
        numbered = X.columns.dtype.kind in "iu"
        same = numbered if names is None else X.columns.tolist() == names.tolist()
        X = X.to_numpy() if same and X.index.nlevels == 1 else None
    elif names is not None:
        return None
    plain = type(X) is np.ndarray and X.size and X.dtype.kind in "fiu"
    return X if plain and X.shape[1:] == (vars(estimator).get("n_features_in_"),) else None


def _read_table(estimator: BaseEstimator, X: Any, reset: bool) -> np.ndarray:
    if not reset and (table := as_at_fit(estimator, X)) is not None:
        return table
    if frames.is_pandas_dataframe(X) and X.index.nlevels > 1:
        raise ValueError(
            "X has a MultiIndex, so a row could be a case or a time point. If each row is a whole "
            "series, pass X.reset_index(drop=True). If the index is (case, time), pass "
            "[case for _, case in X.groupby(level=0)]."
        )
    return as_array(validate_data(estimator, X, reset=reset, ensure_all_finite=False))


def _from_array(X: np.ndarray, container: Literal["table", "array"]) -> Cases:
    if X.ndim != 3 or 0 in X.shape[:2]:
        raise ValueError(f"Expected an array of shape {LAYOUT}; got shape {X.shape}.")
    return Cases(X, np.full(len(X), X.shape[2]), result_dtype(X.dtype), container, X.shape[2])


def _from_list(items: Sequence[Any]) -> Cases:
    if len(items) == 0:
        raise ValueError("X has no cases.")
    data = _plain_cases(items) or _checked_cases(items)
    lengths = np.array([case.shape[1] for case in data])
    dtype = np.result_type(*map(result_dtype, {case.dtype for case in data}))
    return Cases(data, lengths, dtype, "list", int(lengths.max()))


def _plain_cases(items: Sequence[Any]) -> list[np.ndarray] | None:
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


def _checked_cases(items: Sequence[Any]) -> list[np.ndarray]:
    data: list[np.ndarray] = []
    for index, item in enumerate(items):
        case = as_array(item, f"Case {index}")
        if case.ndim not in (1, 2) or (case.ndim == 2 and case.shape[0] == 0):
            raise ValueError(
                f"Case {index} has shape {case.shape}; expected (n_channels, n_timepoints) or "
                "(n_timepoints,)."
            )
        case = case[None] if case.ndim == 1 else case.T if _is_frame(item) else case
        if data and len(case) != len(data[0]):
            raise ValueError(
                f"Case {index} has shape {case.shape} and case 0 has shape {data[0].shape}, but "
                "each case is (n_channels, n_timepoints), with the same channels. If yours are "
                "(n_timepoints, n_channels), transpose them: [case.T for case in X]."
            )
        data.append(case)
    return data


def _check_channels(estimator: BaseEstimator, cases: Cases) -> None:
    if cases.n_channels == estimator.n_channels_in_:
        return
    mend = "[case.T for case in X]" if cases.container == "list" else "X.transpose(0, 2, 1)"
    advice = (
        "A 2D X is (n_cases, n_timepoints) with one channel; pass a single case as [case]."
        if cases.container == "table"
        else f"If the time and channel axes are swapped, transpose them: {mend}."
    )
    raise ValueError(
        f"X has {cases.n_channels} channels, but {type(estimator).__name__} was fitted on "
        f"{estimator.n_channels_in_}. Series are read as {LAYOUT}. {advice}"
    )


def _without_padding(cases: Cases) -> Cases:
    """Cut from each case its last time points that are NaN in every channel."""
    if cases.lengths.min() == 0:
        raise ValueError(f"Case {cases.lengths.argmin()} is empty.")
    data = cases.data
    last = data[:, 0, -1] if isinstance(data, np.ndarray) else [case.item(0, -1) for case in data]
    padded = np.flatnonzero(np.isnan(last))
    if len(padded) == 0:
        return cases
    cases, lengths = replace(cases, padded_lengths=cases.lengths), cases.lengths.copy()
    for index in padded:
        present = ~np.isnan(data[index]).all(axis=0)
        if not present.any():
            raise ValueError(f"Case {index} is empty: all its values are NaN.")
        lengths[index] -= present[::-1].argmax()
    if isinstance(data, np.ndarray) and lengths.min() == lengths.max():
        return replace(cases, data=data[:, :, : lengths[0]], lengths=lengths)
    cut = [case[:, :n] for case, n in zip(data, lengths, strict=True)]
    return replace(cases, data=cut, lengths=lengths)


def _blocks(cases: Cases) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (first case, first time point, 3D view) for small blocks that cover the cases."""
    span = max(1, _SCAN_SAMPLES // cases.n_channels)
    data = cases.data
    step = max(1, span // cases.width) if isinstance(data, np.ndarray) else 1
    for first in range(0, len(data), step):
        group = data[first : first + step] if isinstance(data, np.ndarray) else data[first][None]
        for start in range(0, group.shape[2], span):
            yield first, start, group[:, :, start : start + span]
