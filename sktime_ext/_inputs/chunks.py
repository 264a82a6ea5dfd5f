"""The pieces in which a stream arrives."""

from typing import Any

import numpy as np

from .series import _is_frame, as_array, result_dtype


def read_chunk(chunk: Any, n_channels: int | None, *, allow_nan: bool = False) -> np.ndarray:
    """Return `chunk` as a C-ordered (n_channels, n) float32 or float64 array; n may be 0.

    A number or a 1D chunk is one channel, and a DataFrame is time by channels. With
    ``n_channels=None`` any count will do. The result may be the caller's memory, which is
    neither to be written nor kept.
    """
    values = as_array(chunk, "The chunk")
    shape = values.shape
    if shape == (0,):
        values = values.reshape(n_channels or 1, 0)
    values = values.T if _is_frame(chunk) else np.atleast_2d(values)
    if values.ndim != 2 or len(values) == 0 or n_channels not in (None, len(values)):
        raise ValueError(
            f"The chunk has shape {shape}; expected ({n_channels or 'n_channels'}, n_timepoints), "
            "or (n_timepoints,) for a stream of one channel. If the time and channel axes are "
            "swapped, pass chunk.T; one time point of several channels is chunk[:, None]."
        )
    values = np.ascontiguousarray(values, result_dtype(values.dtype))
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if bad.any():
        channel, time = np.argwhere(bad)[0]
        fault = "NaN" if np.isnan(values[channel, time]) else "infinity"
        raise ValueError(f"The chunk contains {fault} at channel {channel}, time point {time}.")
    return values
