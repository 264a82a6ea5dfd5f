"""Kernels that run once through events, and write what they remember at some of them.

The events of all sequences lie end to end, and `first` is the first event of each one's sequence.
`events` are the rising indices at which to read, and `rows` the row of the output for each.
"""

import numpy as np

from .kernels import kernel


@kernel
def count_labels(
    times: np.ndarray,
    codes: np.ndarray,  # each event's label; a negative one is not counted
    first: np.ndarray,
    scales: np.ndarray,  # (n_scales,): the time constants
    events: np.ndarray,
    rows: np.ndarray,
    now: np.ndarray,  # (n_rows,): when each row is read, at its event or later
    normalize: bool,  # whether to fade the time over the last scale, and take log(1 + count)
    lags: np.ndarray,  # (n_rows, n_labels), or no columns if they are not wanted
    out: np.ndarray,  # (n_rows, n_labels, 1 + n_scales); absent labels are left as they are
) -> None:
    """Write each label's time since its latest event, its count, and its fading counts."""
    n_labels = out.shape[1]
    latest, counts = np.zeros(n_labels), np.zeros(n_labels)
    fading = np.zeros((n_labels, len(scales)))  # as of each label's latest event
    seen, n_seen, event = np.empty(n_labels, np.int64), 0, 0
    for reading, row in enumerate(rows):
        if event <= first[events[reading]]:
            for label in seen[:n_seen]:
                counts[label], fading[label] = 0, 0
            n_seen, event = 0, first[events[reading]]
        while event <= events[reading]:
            label, time = codes[event], times[event]
            event += 1
            if label < 0:
                continue
            if counts[label] == 0:
                seen[n_seen], latest[label] = label, time
                n_seen += 1
            for s, scale in enumerate(scales):
                fading[label, s] = fading[label, s] * np.exp((latest[label] - time) / scale) + 1
            latest[label] = time
            counts[label] += 1
        for label in seen[:n_seen]:
            lag = now[row] - latest[label]
            if lags.shape[1]:
                lags[row, label] = np.exp(-lag / scales[-1]) if normalize else lag
            out[row, label, 0] = counts[label]
            for s, scale in enumerate(scales):
                out[row, label, 1 + s] = fading[label, s] * np.exp(-lag / scale)
            if normalize:
                for column in range(out.shape[2]):
                    out[row, label, column] = np.log1p(out[row, label, column])


@kernel
def summarise_numbers(
    values: np.ndarray,  # NaN where missing
    first: np.ndarray,
    events: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,  # (n_rows, 6); a row with no known value is left as it is
) -> None:
    """Write the latest, mean, least and greatest known value, their sum and their number."""
    event, count = 0, 0
    latest = total = least = greatest = 0.0
    for reading, row in enumerate(rows):
        if event <= first[events[reading]]:
            event, count = first[events[reading]], 0
        while event <= events[reading]:
            value = values[event]
            event += 1
            if np.isnan(value):
                continue
            if count == 0:
                total, least, greatest = 0.0, value, value
            count += 1
            latest, least, greatest = value, min(least, value), max(greatest, value)
            total += value
        if count:
            out[row, 0], out[row, 1], out[row, 2] = latest, total / count, least
            out[row, 3], out[row, 4], out[row, 5] = greatest, total, count
