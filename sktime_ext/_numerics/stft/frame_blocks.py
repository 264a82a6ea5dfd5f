"""A collection of series cut into blocks of frames, to be kept as sequences or pooled.

Short series share a block, and a long one is cut at places that depend on it alone. So memory is
bounded, and no result depends on the other cases or on the number of threads.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..blocks import SMALL_BLOCK
from ..kernels import kernel
from ..simd.lanes import MAX_LANES
from ..threads import map_blocks
from .spectrogram import Framing, count_frames

Series = np.ndarray | list[np.ndarray]  # 3D, or (n_channels, n_i) each

STATISTICS = ("mean", "std", "min", "max")
_BLOCK_SAMPLES = 2**19  # summed over a block's frames


class FrameFunction(Protocol):
    """Gives each frame `n_bins` values of type `dtype`, from samples of type `real`."""

    framing: Framing
    n_bins: int
    real: np.dtype
    dtype: np.dtype

    def __call__(
        self, samples: np.ndarray, lengths: np.ndarray, counts: np.ndarray, pad: int
    ) -> np.ndarray: ...


class Samples:
    """The frame function whose frames are the samples themselves."""

    framing = Framing(1, 1, 0)
    n_bins = 1

    def __init__(self, real: np.dtype) -> None:
        self.real, self.dtype = real, np.dtype(np.float64)

    def __call__(
        self, samples: np.ndarray, lengths: np.ndarray, counts: np.ndarray, pad: int
    ) -> np.ndarray:
        return samples[None]


class _Piece(NamedTuple):
    """Frames `first` to `stop` of a long row, all in one segment."""

    row: int
    segment: int
    first: int
    stop: int


class FrameBlocks:
    """The blocks of a collection. A row is one channel of one case, counted case by case."""

    def __init__(
        self, data: Series, lengths: np.ndarray, function: FrameFunction, n_threads: int | None
    ) -> None:
        self._data, self._function, self._n_threads = data, function, n_threads
        self._n_channels = len(data[0])
        framing = function.framing
        table = _list_rows(lengths, self._n_channels, framing.n_fft, framing.hop, framing.pad)
        self._lengths, self._counts, self._bounds = table
        self._block_frames = max(
            _BLOCK_SAMPLES // max(framing.n_fft, framing.hop),
            MAX_LANES if framing.hop <= framing.n_fft else 1,
        )

    def n_frames(self, *, padded: bool) -> int:
        """Return the frames of all rows, or with `padded` as if each were the longest."""
        if padded and not isinstance(self._data, np.ndarray):
            return int(self._counts.max()) * len(self._counts)
        return int(self._bounds[-1])

    def sequences(self) -> Series:
        """Return (n_channels * n_bins, n_frames) values per case, in a container like the data."""
        n_bins = self._function.n_bins
        bounds = self._bounds * n_bins
        out = np.empty(bounds[-1], self._function.dtype)

        def fill(block: slice | _Piece) -> None:
            if isinstance(block, slice):
                _unpack(self._of_rows(block), self._counts[block], out[bounds[block.start] :])
            else:
                row = out[bounds[block.row] : bounds[block.row + 1]].reshape(n_bins, -1)
                row[:, block.first : block.stop] = self._of_piece(block)[
                    :, : block.stop - block.first
                ]

        groups, pieces = self._cut(1)
        blocks: list[slice | _Piece] = [*groups, *pieces]
        map_blocks(fill, blocks, self._n_threads)
        height = self._n_channels * n_bins
        if isinstance(self._data, np.ndarray):
            return out.reshape(len(self._data), height, -1)
        edges = bounds[:: self._n_channels].tolist()
        return [out[start:stop].reshape(height, -1) for start, stop in pairwise(edges)]

    def pooled(self, statistics: Sequence[str], n_segments: int) -> np.ndarray:
        """Return (n_rows, n_segments, n_statistics, n_bins) statistics over frames."""
        n_bins = self._function.n_bins
        chosen = np.array([STATISTICS.index(name) for name in statistics])
        out = np.empty((len(self._counts), n_segments, len(chosen), n_bins), self._function.dtype)

        def fill(rows: slice) -> None:
            _pool(self._of_rows(rows), self._counts[rows], chosen, out[rows])

        groups, pieces = self._cut(n_segments)
        map_blocks(fill, groups, self._n_threads)
        for place, parts in groupby(self._summaries(pieces), lambda pair: pair[0][:2]):
            sized = ((piece.stop - piece.first, summary) for piece, summary in parts)
            out[place] = reduce(_merge, sized)[1][chosen]
        return out

    def _summaries(self, pieces: list[_Piece]) -> Iterator[tuple[_Piece, np.ndarray]]:
        """Yield each piece with all its statistics, never holding many."""
        n_bins, every = self._function.n_bins, np.arange(len(STATISTICS))

        def summarise(piece: _Piece) -> tuple[_Piece, np.ndarray]:
            summary = np.empty((1, 1, len(every), n_bins))
            _pool(self._of_piece(piece), np.array([piece.stop - piece.first]), every, summary)
            return piece, summary[0, 0]

        step = max(2, SMALL_BLOCK // n_bins)
        for first in range(0, len(pieces), step):
            yield from map_blocks(summarise, pieces[first : first + step], self._n_threads)

    def _cut(self, n_segments: int) -> tuple[list[slice], list[_Piece]]:
        """Return the blocks: groups of whole rows, and pieces of the rows that are too long."""
        groups, pieces, row, size = [], [], 0, self._block_frames
        while row < len(self._counts):
            count = int(self._counts[row])
            stop = int(self._bounds.searchsorted(self._bounds[row] + size, "right")) - 1
            if stop > row:
                groups.append(slice(row, stop))
            else:
                for segment in range(n_segments):
                    start, end = _segment(count, segment, n_segments)
                    edges = pairwise([*range(start, end, size), end])
                    pieces += [_Piece(row, segment, *edge) for edge in edges]
            row = max(stop, row + 1)
        return groups, pieces

    def _of_rows(self, rows: slice) -> np.ndarray:
        first, skip = divmod(rows.start, self._n_channels)
        last, keep = divmod(rows.stop - 1, self._n_channels)
        if first == last:
            parts = [self._data[first][skip : keep + 1]]
        else:
            middle = self._data[first + 1 : last]
            between = [middle] if isinstance(middle, np.ndarray) else middle
            parts = [self._data[first][skip:], *between, self._data[last][: keep + 1]]
        samples = np.concatenate(parts, axis=None, dtype=self._function.real)
        pad = self._function.framing.pad
        return self._function(samples, self._lengths[rows], self._counts[rows], pad)

    def _of_piece(self, piece: _Piece) -> np.ndarray:
        framing = self._function.framing
        case, channel = divmod(piece.row, self._n_channels)
        start = piece.first * framing.hop - framing.pad
        # Samples between frames and after the last one are included, so that all are checked.
        stop = piece.stop * framing.hop - framing.pad + framing.n_fft
        samples = self._data[case][channel, max(start, 0) : stop].astype(self._function.real)
        counts = np.array([piece.stop - piece.first])
        return self._function(samples, np.array([len(samples)]), counts, max(-start, 0))


def _merge(a: tuple[int, np.ndarray], b: tuple[int, np.ndarray]) -> tuple[int, np.ndarray]:
    """Return the count and statistics of two runs of frames together."""
    (n_a, (mean_a, std_a, min_a, max_a)), (n_b, (mean_b, std_b, min_b, max_b)) = a, b
    share, gap = n_b / (n_a + n_b), mean_b - mean_a
    variance = (1 - share) * (std_a**2 + share * gap**2) + share * std_b**2
    merged = mean_a + share * gap, variance**0.5, np.minimum(min_a, min_b), np.maximum(max_a, max_b)
    return n_a + n_b, np.array(merged)


@kernel
def _list_rows(
    case_lengths: np.ndarray, n_channels: int, n_fft: int, hop: int, pad: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's samples and frames, and the frames before each row and the end.

    Compiled, because numpy's calls would cost more than the transform of a small case.
    """
    n_rows = len(case_lengths) * n_channels
    lengths, counts = np.empty(n_rows, np.intp), np.empty(n_rows, np.intp)
    bounds = np.empty(n_rows + 1, np.intp)
    bounds[0] = 0
    for row in range(n_rows):
        lengths[row] = case_lengths[row // n_channels]
        counts[row] = count_frames(lengths[row], n_fft, hop, pad)
        bounds[row + 1] = bounds[row] + counts[row]
    return lengths, counts, bounds


@kernel
def _segment(n_frames: int, segment: int, n_segments: int) -> tuple[int, int]:
    """Return the frames of one segment. Where there are too few, segments share a frame."""
    start = segment * n_frames // n_segments
    return start, max(start + 1, (segment + 1) * n_frames // n_segments)


@kernel(fastmath={"reassoc", "contract"})
def _pool(values: np.ndarray, counts: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    extremes = False
    for statistic in chosen:
        extremes |= statistic > 1
    origin = 0
    for row in range(len(counts)):
        for segment in range(out.shape[1]):
            start, stop = _segment(counts[row], segment, out.shape[1])
            share = 1 / (stop - start)
            for k in range(len(values)):
                run = values[k, origin + start : origin + stop]
                # Measured from the first value, the squares do not cancel.
                first, total, squares = np.float64(run[0]), 0.0, 0.0
                for t in range(len(run)):
                    total += run[t] - first
                    squares += (run[t] - first) ** 2
                low = high = run[0]
                for t in range(len(run) * extremes):
                    low, high = min(low, run[t]), max(high, run[t])
                std = np.sqrt(abs(squares - total * total * share) * share)
                summary = first + total * share, std, np.float64(low), np.float64(high)
                for i in range(len(chosen)):
                    out[row, segment, i, k] = summary[chosen[i]]
        origin += counts[row]


@kernel
def _unpack(values: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Write each row's columns of `values` as one C-ordered matrix after another."""
    origin, written = 0, 0
    for count in counts:
        for k in range(len(values)):
            source, target = values[k, origin:], out[written:]
            for t in range(count):
                target[t] = source[t]
            written += count
        origin += count
