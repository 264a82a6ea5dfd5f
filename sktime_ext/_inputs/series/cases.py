"""A collection of series in the one form that the estimators work on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..._numerics.blocks import SMALL_BLOCK
from ..time.timestamps import Times
from .channels import Names

Series = np.ndarray | list[np.ndarray]  # cases of shape (n_channels, n_timepoints)


@dataclass(frozen=True)
class Cases:
    """Series as views of the user's memory: any real type and strides, never to be written."""

    data: np.ndarray | list[np.ndarray]  # 3D only if all cases are equally long; else (c, n_i) each
    lengths: np.ndarray  # (n_cases,), without NaN padding
    dtype: np.dtype  # of the results: float32 or float64
    container: Literal["table", "array", "list"]  # 2D; 3D; list, object array or nested frame
    width: int  # the longest case, with its NaN padding
    padded_lengths: np.ndarray | None = None  # (n_cases,), if any case had NaN padding
    names: Names = None  # of the channels
    times: Times | None = None  # of one case, if a time channel was not plain numbers

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.data)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.data[index]

    @property
    def n_channels(self) -> int:
        return self.data[0].shape[0]

    def take(self, indices: np.ndarray) -> "Cases":
        """Return the cases at `indices`."""
        data = self.data
        data = data[indices] if isinstance(data, np.ndarray) else [data[i] for i in indices]
        return replace(self, data=data, lengths=self.lengths[indices], padded_lengths=None)

    def as_sequences(self, results: np.ndarray | list[np.ndarray]) -> Any:
        """Return one 2D result per case as a list if the input was one, or else NaN-padded 3D."""
        if self.container == "list":
            return list(results)
        if isinstance(results, np.ndarray):
            return results
        shape = len(results), results[0].shape[0], max(result.shape[1] for result in results)
        padded = np.full(shape, np.nan, results[0].dtype)
        for row, result in zip(padded, results, strict=True):
            row[:, : result.shape[1]] = result
        return padded


def check_values(cases: Cases, *, allow_nan: bool = False) -> None:
    """Raise an error that names the first case with infinity or NaN, in bounded memory."""
    is_bad = np.isinf if allow_nan else lambda block: ~np.isfinite(block)
    for first, start, block in _blocks(cases):
        if block.dtype.kind == "f" and (bad := is_bad(block)).any():
            case, channel, time = np.argwhere(bad)[0]
            fault = "NaN" if np.isnan(block[case, channel, time]) else "infinity"
            advice = " NaN may only pad the end of a case, in all its channels." * (fault == "NaN")
            name = repr(cases.names[channel]) if cases.names else channel
            raise ValueError(
                f"Case {first + case} contains {fault} at channel {name}, time point "
                f"{start + time}.{advice}"
            )


def without_padding(cases: Cases) -> Cases:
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
    span = max(1, SMALL_BLOCK // cases.n_channels)
    data = cases.data
    step = max(1, span // cases.width) if isinstance(data, np.ndarray) else 1
    for first in range(0, len(data), step):
        group = data[first : first + step] if isinstance(data, np.ndarray) else data[first][None]
        for start in range(0, group.shape[2], span):
            yield first, start, group[:, :, start : start + span]
