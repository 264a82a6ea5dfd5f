"""A batch of series through a HiPPO memory, by the cheapest route that applies."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._inputs.series.cases import Cases, check_values
from .._inputs.series.packed import group_cases, pack
from .._inputs.series.time_channel import as_times, origin_of, pack_timed
from .._numerics.blocks import LARGE_BLOCK, SMALL_BLOCK
from .._numerics.hippo import weights
from .._numerics.hippo.legs_series import step_rows
from .._numerics.hippo.measures import WINDOWED, Settings
from .._numerics.hippo.memory import advance, empty_past
from .._numerics.hippo.projection import project_cases, project_part
from .._numerics.threads import map_blocks

_MIN_PRODUCT_ROWS = 32  # with fewer, working out the weights costs more than they save
_MIN_LEGS_FRAMES = 1500  # per chunk; with fewer, the setup takes longer than it saves


def diverged(name: str) -> ValueError:
    """Return the error for Euler steps that blew up."""
    return ValueError(
        f'{name} makes discretization="euler" diverge: its steps are too long for this order. '
        'Lower order, or use "bilinear" or "exact".'
    )


class Batch:
    """Cases to be remembered. With a time channel, `starts` says when each one's history began."""

    def __init__(
        self,
        settings: Settings,
        cases: Cases,
        time_channel: int | None,
        starts: np.ndarray,
        n_threads: int | None,
    ) -> None:
        self.settings, self.cases, self.n_threads = settings, cases, n_threads
        self.time_channel, self.starts = time_channel, starts
        self.channels = [c for c in range(cases.n_channels) if c != time_channel]

    def final_states(self) -> np.ndarray:
        """Return (n_cases, n_channels, order)."""
        cases, settings = self.cases, self.settings
        out = np.empty((len(cases), len(self.channels), settings.order), cases.dtype)
        groups = group_cases(cases.lengths * cases.n_channels)
        if self._is_one_product():
            self._multiply(out)
            if np.isfinite(out).all():
                return out
            groups = [group for group in groups if not np.isfinite(out[group]).all()]
        # With a single group, the threads share its parts.
        n_inner = self.n_threads if len(groups) == 1 else 1
        map_blocks(partial(self._finish_group, out, n_inner), groups, self.n_threads)
        return out

    def sequences(self, stride: int) -> np.ndarray | list[np.ndarray]:
        """Return each case's (n_channels * order, n_frames) states; 3D if the data are."""
        cases, order = self.cases, self.settings.order
        counts, height = count_frames(cases.lengths, stride), len(self.channels) * order
        out: np.ndarray | list[np.ndarray]
        if isinstance(cases.data, np.ndarray):
            out = np.empty((len(cases), height, counts[0]), cases.dtype)
        else:
            out = [np.empty((height, count), cases.dtype) for count in counts]
        groups = group_cases(cases.lengths * height, LARGE_BLOCK)
        n_inner = self.n_threads if len(groups) == 1 else 1
        map_blocks(partial(self._trace_group, out, stride, n_inner), groups, self.n_threads)
        return out

    def _is_one_product(self) -> bool:
        cases, settings = self.cases, self.settings
        length = int(cases.lengths[0])
        return (
            self.time_channel is None
            and (
                len(cases) * cases.n_channels >= max(_MIN_PRODUCT_ROWS, settings.order)
                or not settings.is_exact
            )
            and (settings.measure, settings.discretization) != ("legs", "euler")
            and bool((cases.lengths == length).all())
            and weights.fits(settings, length)
            and not np.isnan(cases[0][0, :SMALL_BLOCK]).any()  # then most cases would be redone
        )

    def _multiply(self, out: np.ndarray) -> None:
        """Fill `out` by matrix products, which leave NaN where a case is not finite."""
        cases, length = self.cases, int(self.cases.lengths[0])
        matrix = weights.final_weights(self.settings, length).astype(out.dtype, copy=False)
        n_forgotten = length - len(matrix)
        step = max(1, LARGE_BLOCK // (length * cases.n_channels))
        with np.errstate(invalid="ignore"):
            for first in range(0, len(cases), step):
                block = np.asarray(cases.data[first : first + step])
                rows = np.ascontiguousarray(block[:, :, n_forgotten:], out.dtype)
                result = out[first : first + step]
                np.matmul(
                    rows.reshape(-1, len(matrix)), matrix, out=result.reshape(-1, out.shape[2])
                )
                if n_forgotten:
                    result += 0 * block[:, :, :n_forgotten].sum(axis=2, keepdims=True, dtype=float)

    def _finish_group(self, out: np.ndarray, n_threads: int | None, group: slice) -> None:
        cases = self.cases
        if not self.settings.is_exact:
            for index in range(group.start, group.stop):
                self._trace(index, int(cases.lengths[index]), out[index].reshape(-1, 1), n_threads)
        elif cases.lengths[group.start] > SMALL_BLOCK:
            out[group.start] = [
                self._project_long(group.start, c, n_threads) for c in self.channels
            ]
        else:
            if self.time_channel is None:
                (values, bounds), times = pack(cases, group), None
            else:
                values, bounds, times = pack_timed(cases, group, self.time_channel)
            out[group] = project_cases(
                self.settings, self._checked(values), times, bounds, self.starts[group]
            )

    def _project_long(self, index: int, channel: int, n_threads: int | None) -> np.ndarray:
        """Sum what each block adds to the final state, which needs no block to wait for another."""
        row, times = self.cases[index][channel], self._timer(index)

        def time_of_last_sample(stop: int) -> float:
            size = 1
            while stop > 0:
                start = max(0, stop - size)
                if len(present := np.flatnonzero(~np.isnan(row[start:stop]))):
                    return times(start + present[-1], start + present[-1] + 1)[0]
                stop, size = start, min(16 * size, SMALL_BLOCK)
            return 0.0

        def project(start: int) -> np.ndarray:
            values = np.require(row[start : start + SMALL_BLOCK], np.float64, ["C", "W", "A"])
            edges = times(max(start - 1, 0), start + len(values))
            edges = edges if start else np.append(0.0, edges)
            if not (present := np.isfinite(values)).all():
                values, edges = self._checked(values)[present], edges[np.append(True, present)]
            if len(values):
                edges[0] = time_of_last_sample(start)
            return project_part(self.settings, edges, values, now)

        now = time_of_last_sample(len(row))
        return np.sum(map_blocks(project, range(0, len(row), SMALL_BLOCK), n_threads), axis=0)

    def _trace_group(
        self, out: np.ndarray | list[np.ndarray], stride: int, n_threads: int | None, group: slice
    ) -> None:
        data = self.cases.data
        if (
            isinstance(data, np.ndarray)
            and isinstance(out, np.ndarray)
            and self._trace_together(data[group], stride, out[group], n_threads)
        ):
            return
        for index in range(group.start, group.stop):
            if not self._trace_together(data[index][None], stride, out[index], n_threads):
                self._trace(index, min(stride, data[index].shape[1]), out[index], n_threads)

    def _trace_together(
        self, block: np.ndarray, stride: int, out: np.ndarray, n_threads: int | None
    ) -> bool:
        """Fill `out` with every state of a 3D block, if its rows can share the work."""
        settings, length = self.settings, block.shape[2]
        if self.time_channel is not None or stride > 1 or not np.isfinite(block).all():
            return False
        rows, out = block.reshape(-1, length), out.reshape(-1, settings.order, length)
        if settings.measure == "legs":
            return settings.is_exact and step_rows(rows, out)
        if not (_keeps_window(settings) or weights.fits(settings, length)):
            return False
        bank = weights.state_filters(settings, length)
        step = bank.hop * max(2, LARGE_BLOCK // (4 * len(rows) * settings.order * bank.hop))
        starts = range(0, length, step)
        map_blocks(lambda k: bank.apply(rows, k, min(k + step, length), out), starts, n_threads)
        return True

    def _trace(self, index: int, stride: int, out: np.ndarray, n_threads: int | None) -> None:
        """Fill `out` with a case's state after every `stride` samples, a chunk at a time."""
        settings, case, times = self.settings, self.cases[index], self._timer(index)
        order, length, regular = settings.order, case.shape[1], self.time_channel is None
        n_frames = LARGE_BLOCK // order  # per chunk
        if settings.measure == "legs":  # it reads no window again, so its chunks can stay in cache
            n_frames = max(n_frames // 16, _MIN_LEGS_FRAMES)

        def trace_channel(position: int) -> None:
            past, start = empty_past(order), 0
            while start < length:
                # A window that is held is copied once per chunk, so the chunk must keep up with it.
                size = max(min(SMALL_BLOCK, stride * n_frames), len(past.values))
                stop = min(start + size, length)
                values = self._checked(case[self.channels[position], start:stop].astype(np.float64))
                counts = np.arange(stride - start % stride, stop - start + 1, stride)
                frames, past = advance(
                    settings, past, times(start, stop), values, counts, regular=regular
                )
                rows = slice(position * order, (position + 1) * order)
                out[rows, start // stride : stop // stride] = frames
                start = stop

        try:
            map_blocks(trace_channel, range(len(self.channels)), n_threads if length > 4096 else 1)
        except FloatingPointError:
            raise diverged(f"Case {index}") from None

    def _timer(self, index: int) -> Callable[[int, int], np.ndarray]:
        """Return a function that gives when a case's samples start:stop end, from time 0."""
        if self.time_channel is None:
            return lambda start, stop: np.arange(start + 1.0, stop + 1.0)
        stamps = self.cases[index][self.time_channel]
        origin, begin = origin_of(stamps), self.starts[index]
        return lambda start, stop: as_times(stamps[start:stop], origin) - begin

    def _checked(self, values: np.ndarray) -> np.ndarray:
        if np.isinf(values).any():
            check_values(self.cases, allow_nan=True)
        return values


def count_frames(lengths: np.ndarray, stride: int) -> np.ndarray:
    """Return the whole strides in each length; a shorter series still has its final state."""
    return np.maximum(lengths // stride, 1)


def _keeps_window(settings: Settings) -> bool:
    return settings.is_exact and settings.measure in WINDOWED
