"""The pieces in which a stream arrives."""

from typing import Any

import numpy as np

from ..arrays import as_array, result_dtype
from ..frames import is_frame
from .channels import Case, Names, read_frame


def read_chunk(
    chunk: Any, n_channels: int | None, names: Names = None, time_channel: int | None = None
) -> Case:
    """Return `chunk` with values of shape (n_channels, n), where n may be 0.

    A number or a 1D chunk is one channel. A table has a row per time point, and its columns are
    put in the order of `names`. With ``n_channels=None`` any count will do.
    """
    if is_frame(chunk):
        case, shape = read_frame(chunk, "the chunk", names, time_channel), chunk.shape
    else:
        values = as_array(chunk, "The chunk")
        shape = values.shape
        case = Case(values.reshape(n_channels or 1, 0) if shape == (0,) else np.atleast_2d(values))
    if case.values.ndim != 2 or len(case.values) == 0 or n_channels not in (None, len(case.values)):
        raise ValueError(
            f"The chunk has shape {shape}; expected ({n_channels or 'n_channels'}, n_timepoints), "
            "or (n_timepoints,) for a stream of one channel. If the time and channel axes are "
            "swapped, pass chunk.T; one time point of several channels is chunk[:, None]."
        )
    return case


def finite_samples(values: np.ndarray, *, allow_nan: bool = False) -> np.ndarray:
    """Return a chunk's values as C-ordered float32 or float64, and refuse NaN and infinity.

    The result may be the caller's memory, which is neither to be written nor kept.
    """
    values = np.ascontiguousarray(values, result_dtype(values.dtype))
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if bad.any():
        channel, time = np.argwhere(bad)[0]
        fault = "NaN" if np.isnan(values[channel, time]) else "infinity"
        raise ValueError(f"The chunk contains {fault} at channel {channel}, time point {time}.")
    return values
