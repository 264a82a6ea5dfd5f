"""The `y` of the series estimators."""

from numbers import Number
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ..arrays import as_array, without_torch
from ..weights import read_weights
from .cases import Cases

UNLABELLED = -100  # the class index of a time point with no label, which torch's loss skips


class PartialLabels(NamedTuple):
    """For each recording, the labels of its labelled time points, and a mask of those points."""

    labels: list[np.ndarray]
    known: list[np.ndarray]


def read_classes(y: Any, owner: str, *, allow_indicator: bool = False) -> np.ndarray:
    """Return one class label per case, of the user's own type, for the estimator named `owner`.

    With `allow_indicator`, a `y` of several columns of 0 and 1 is returned as 2D booleans.
    """
    labels = _as_labels(_required(y, owner))
    if allow_indicator and labels.ndim == 2 and labels.shape[1] > 1:
        return _as_indicator(labels)
    labels = _checked_labels(column_or_1d(labels, warn=True), "y", "case")
    if labels.dtype.kind in "fc":
        check_classification_targets(labels)  # refuses a regression target
    return labels


def is_multilabel(labels: np.ndarray, class_weight: Any) -> bool:
    """Say whether the result of `read_classes` has several labels per case."""
    if labels.ndim == 2 and class_weight is not None:
        raise ValueError(
            "class_weight needs one label per case, but y has several columns. Weight the cases "
            "with sample_weight."
        )
    return labels.ndim == 2


def check_classes(classes: np.ndarray) -> np.ndarray:
    """Return the distinct training labels, unless there is only one."""
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}; it takes two to classify.")
    return classes


def class_indices(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's place in `classes`. Only validation labels can be new."""
    distinct, places = np.unique(labels, return_inverse=True)
    index = {label: i for i, label in enumerate(classes.tolist())}
    if new := [label for label in distinct.tolist() if label not in index]:
        raise ValueError(f"y_val has the label {new[0]!r}, which no training case has.")
    return np.array([index[label] for label in distinct.tolist()], np.int64)[places]


def read_point_labels(y: Any, cases: Cases) -> list[np.ndarray]:
    """Return one label per time point of each case."""
    rows = read_point_targets(y, cases, allow_single=False)
    return [check_point_labels(row, index) for index, row in enumerate(rows)]


def read_partial_labels(y: Any, cases: Cases, unlabelled: Any) -> PartialLabels:
    """Return one label per time point of each case; `unlabelled` marks those with none.

    If it is NaN, any missing value does.
    """
    import pandas as pd

    result = PartialLabels([], [])
    for index, row in enumerate(read_point_targets(y, cases, allow_single=False)):
        if unlabelled is None:
            known = np.ones(len(row), bool)
        else:
            known = ~(pd.isna(row) if pd.isna(unlabelled) else pd.Series(row).isin([unlabelled]))
        result.labels.append(check_point_labels(row[known], index))
        result.known.append(np.asarray(known))
    return result


def check_point_labels(labels: np.ndarray, index: int) -> np.ndarray:
    """Return the labels of the case at `index`, unless they are missing, mixed or continuous."""
    labels = _checked_labels(labels, f"Case {index} of y", "time point")
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError(f"Case {index} of y holds continuous values, not class labels.")
    return labels


def read_point_targets(y: Any, cases: Cases, allow_single: bool) -> list[np.ndarray]:
    """Return one unchecked value per time point of each case, without those of NaN padding.

    A value may stand for an epoch, if the epochs have one length and fill all cases. With
    `allow_single`, a case may have one value for all its time points.
    """
    rows = list(_as_labels(y) if hasattr(y, "shape") else y)
    if len(rows) != len(cases):
        raise ValueError(
            f"X has {len(cases)} recordings, but y has {len(rows)} items. Pass one array of labels "
            "for each recording; for a single recording, [recording] and [labels]."
        )
    padded_lengths = cases.lengths if cases.padded_lengths is None else cases.padded_lengths
    rows, result = list(map(_as_labels, rows)), []
    counts = np.array([len(row) if row.ndim else 0 for row in rows])
    epoch = padded_lengths[0] // max(counts[0], 1)
    if counts.max() > 1 and epoch > 1 and (counts * epoch == padded_lengths).all():
        is_per_point = (counts == cases.lengths).all()
        rows = rows if is_per_point else [row.repeat(epoch, axis=0) for row in rows]
    for index, (labels, length) in enumerate(zip(rows, cases.lengths, strict=True)):
        if allow_single and labels.ndim == 0:
            labels = np.broadcast_to(labels, length)
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
        if labels.shape not in ((length,), (padded_lengths[index],)):
            raise ValueError(
                f"Case {index} has {padded_lengths[index]} time points, but its labels in y have "
                f"shape {labels.shape}. Each time point needs one label, or each of the equal "
                "epochs that fill the recordings."
            )
        result.append(labels[:length])
    return result


def read_point_numbers(y: Any, cases: Cases, owner: str) -> np.ndarray:
    """Return a float64 target or NaN for each time point, with the cases laid end to end."""
    rows = read_point_targets(_required(y, owner), cases, allow_single=False)
    numbers = [as_array(row, f"Case {index} of y") for index, row in enumerate(rows)]
    for index, row in enumerate(numbers):
        if np.isinf(row).any():
            raise ValueError(
                f"Case {index} of y has infinity at time point {np.isinf(row).argmax()}."
            )
    return np.concatenate(numbers, dtype=np.float64)


def segment_length(codes: list[np.ndarray], level: float) -> int:
    """Return a quantile, over the labelled points, of the length of the segment that each is in.

    A segment reaches across unlabelled points, up to the next point with another label.
    """
    lengths, counts = [], []
    for row in codes:
        if len(places := np.flatnonzero(row != UNLABELLED)):
            firsts = np.r_[0, np.flatnonzero(np.diff(row[places])) + 1]
            lengths.append(np.diff(places[firsts], append=places[-1] + 1))
            counts.append(np.diff(firsts, append=len(places)))
    weights = np.concatenate(counts)
    return int(np.quantile(np.concatenate(lengths), level, weights=weights, method="inverted_cdf"))


def read_numbers(y: Any, owner: str) -> np.ndarray:
    """Return finite float64 targets, 1D or 2D, for the estimator named `owner`."""
    y = without_torch(_required(y, owner))
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


def accuracy(y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
    """Return the share of cases whose labels are all predicted correctly.

    scikit-learn's ``accuracy_score`` refuses labels such as the intervals of ``pandas.cut``.
    """
    labels = read_classes(y, "score", allow_indicator=predicted.ndim == 2)
    check_consistent_length(labels, predicted)
    if labels.shape != predicted.shape:
        raise ValueError(f"y has shape {labels.shape}; the predictions have {predicted.shape}.")
    if isinstance(labels.flat[0], str) != isinstance(predicted.flat[0], str):
        raise ValueError(
            f"y has labels such as {labels.flat[0]!r}, but the classes are such as "
            f"{predicted.flat[0]!r}. Use text for both, or for neither."
        )
    correct = (labels == predicted).reshape(len(labels), -1).all(axis=1)
    return float(np.average(correct, weights=read_weights(sample_weight, len(labels))))


def _required(y: Any, owner: str) -> Any:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    return y


def _as_labels(y: Any) -> np.ndarray:
    """Return any container as an array. scikit-learn would turn nullable integers into floats."""
    if issparse(y):
        return y.toarray()
    if nw.dependencies.is_into_dataframe(y):
        return nw.from_native(y, eager_only=True).to_numpy()
    labels = np.asarray(without_torch(y))
    is_text_list = isinstance(y, list | tuple) and labels.dtype.kind == "U"
    if is_text_list and not all(isinstance(item, str) for item in np.array(y, object).flat):
        return np.array(y, object)  # numpy has made text of a number or of NaN
    return labels


def _checked_labels(labels: np.ndarray, what: str, unit: str) -> np.ndarray:
    """Refuse missing and mixed labels, and give numbers held as objects a numeric type."""
    if labels.dtype.kind in "iubU":
        return labels
    import pandas as pd

    if (missing := pd.isna(labels)).any():
        raise ValueError(f"{what} contains NaN: the label of {unit} {missing.argmax()} is missing.")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"{what} contains infinity, at {unit} {np.isinf(labels).argmax()}.")
    if labels.dtype != object:
        return labels
    types = set(map(type, labels))
    if all(issubclass(each, Number | np.bool_) for each in types):
        return np.array(labels.tolist())
    if any(issubclass(each, list | tuple | set | dict | np.ndarray) for each in types):
        raise ValueError(
            f"{what} must have one label per {unit}, not a collection. For several labels per "
            "case, pass the output of sklearn.preprocessing.MultiLabelBinarizer."
        )
    if len(types) > 1 and not all(issubclass(each, str) for each in types):
        names = " and ".join(sorted(each.__name__ for each in types))
        raise ValueError(f"{what} mixes labels of types {names}. Convert them to one type.")
    return labels


def _as_indicator(labels: np.ndarray) -> np.ndarray:
    columns = [
        _checked_labels(column, f"Column {index} of y", "case")
        for index, column in enumerate(labels.T)
    ]
    for index, column in enumerate(columns):
        if (other := (column != 0) & (column != 1)).any():
            raise ValueError(
                f"A y of several columns must hold only 0 and 1, but case {other.argmax()} has "
                f"{column.tolist()[other.argmax()]!r} in column {index}."
            )
    return np.column_stack(columns).astype(bool)
