"""What simulated futures add up to: counts, occurrences, remaining times and samples."""

import numpy as np

from ..._base import check_output_size
from ..._numerics.blocks import SMALL_BLOCK
from ...events import EventSequence
from .simulator import Futures, Simulator

# The control variate's slope is about the size of an event's cluster of descendants. A larger
# estimate is noise from a few futures.
_STEEPEST_SLOPE = 4.0
_EVENTS_PER_SEQUENCE = 1200  # about 10 ms of simulation
_AUTO_SAMPLES = 128, 512  # with n futures, noise adds about 0.8 / n to a median's absolute error


def count_later_events(simulator: Simulator, n_samples: int) -> np.ndarray:
    """Return the expected count of each type within the horizon, without each future's first event.

    A future's count less its integrated intensity has mean zero, and explains most of the count's
    variance. It serves as a control variate. Each half of the futures takes its slope from the
    other half, which keeps the estimate unbiased.
    """
    n_sequences = len(simulator.until)
    by_type = np.zeros((n_sequences, simulator.forecaster.vocabulary.n_types))
    sums = np.zeros((4, n_sequences, 2))

    def record(drawn: Futures, within: np.ndarray) -> None:
        later = within & (drawn.step > 0)
        np.add.at(by_type, (drawn.sequence[later], drawn.types[later]), 1.0)
        ended = drawn[~within & (drawn.step > 0)]
        count = ended.step - 1.0
        excess = count - ended.integral
        for total, values in zip(sums, [count, excess, count * excess, excess**2], strict=True):
            np.add.at(total, (ended.sequence, ended.sample % 2), values)

    simulator.run(n_samples, record, integrate=True)
    count, excess, products, squares = sums
    # The excess is known to have mean zero, but centering it makes the slope less noisy.
    covariance, variance = (
        a - b * excess / (n_samples / 2) for a, b in [(products, count), (squares, excess)]
    )
    slope = np.clip(covariance / np.maximum(variance, 1e-9), 0, _STEEPEST_SLOPE)
    corrected = np.maximum((count - slope[:, ::-1] * excess).sum(axis=1), 0)
    return by_type * (corrected / np.maximum(count.sum(axis=1), 1) / n_samples)[:, None]


def auto_samples(finishing_share: float) -> int:
    """Return a number of futures, each of which lasts about ``1 / finishing_share`` events."""
    return int(np.clip(_EVENTS_PER_SEQUENCE * finishing_share, *_AUTO_SAMPLES))


def occurrence_proba(simulator: Simulator, n_samples: int, first: np.ndarray) -> np.ndarray:
    """Return the probability that each type occurs, given `first`: that it is the next event's.

    Two averages over the futures estimate the rest without bias: whether the type first occurs at
    a later event, and the sum of its probabilities of doing so. The sum is the less noisy for a
    rare type, and is never 0. The first is better for a likely type. They are weighted accordingly.
    """
    occurred, expected = np.zeros(first.shape), np.zeros(first.shape)

    def record(drawn: Futures, within: np.ndarray) -> None:
        is_new = within & (drawn.step > 0) & drawn.is_new[np.arange(len(drawn)), drawn.types]
        np.add.at(occurred, (drawn.sequence[is_new], drawn.types[is_new]), 1 / n_samples)
        np.add.at(expected, drawn.sequence, drawn.type_proba * drawn.is_new / n_samples)

    simulator.run(n_samples, record, track_types=True)
    weight = np.minimum(first + occurred, 1)
    later = weight * occurred + (1 - weight) * expected
    return np.minimum(first + later, first.sum(axis=1, keepdims=True).clip(max=1))


def remaining_time_quantiles(
    simulator: Simulator, n_samples: int, levels: np.ndarray
) -> np.ndarray:
    """Return quantiles (n_sequences, n_levels) of the time from the silence's end to the finish.

    A few long futures would take most of the time. They are stopped once enough others have
    finished earlier, since no quantile that was asked for then depends on them.
    """
    shape = len(simulator.until), n_samples
    check_output_size(16.0 * shape[0] * n_samples, "Draw fewer samples at a time.")
    times, finishes = np.zeros(shape), np.full(shape, np.inf)
    # Order statistics never give a time between the futures that finish at once and the others.
    ranks = np.quantile(np.arange(n_samples), levels, method="inverted_cdf")

    def record(drawn: Futures, _: np.ndarray) -> None:
        is_over = np.isinf(drawn.wait)
        going, over = ((drawn.sequence[rows], drawn.sample[rows]) for rows in (~is_over, is_over))
        times[going], finishes[over] = drawn.time[~is_over], times[over]
        changed = np.unique(over[0])
        if len(changed) * n_samples <= SMALL_BLOCK:  # or else sorting would outlast the step
            simulator.until[changed] = np.sort(finishes[changed])[:, ranks.max(initial=0)]

    simulator.run(n_samples, record)
    return np.maximum(np.sort(times)[:, ranks] - simulator.silence[:, None], 0)


def sample_events(simulator: Simulator, n_samples: int) -> dict[str, np.ndarray]:
    """Return the drawn waits and marks, of shape (n_sequences, n_samples, n_events)."""
    shape = len(simulator.until), n_samples, int(simulator.n_events)
    check_output_size(48.0 * shape[0] * shape[1] * shape[2], "Draw fewer samples at a time.")
    waits, types, vertices = np.zeros(shape), np.zeros(shape, int), np.zeros(shape, int)

    def record(drawn: Futures, _: np.ndarray) -> None:
        at = drawn.sequence, drawn.sample, drawn.step
        waits[at], types[at], vertices[at] = drawn.wait, drawn.types, drawn.vertices

    simulator.run(n_samples, record)
    vocabulary = simulator.forecaster.vocabulary
    futures = {
        "wait": waits,
        "type": types if vocabulary.types is None else vocabulary.types[types],
    }
    if vocabulary.vertices is not None:
        futures["vertex"] = vocabulary.vertices[vertices]
    return futures


def sample_sequences(
    simulator: Simulator, sequences: list[EventSequence], n_samples: int
) -> list[list[EventSequence]]:
    """Return each sequence's futures, from the end of its silence to the horizon or the finish."""
    check_output_size(2000.0 * len(sequences) * n_samples, "Draw fewer samples at a time.")
    last_time = simulator.steps.elapsed[simulator.steps.last]
    ends = np.where(simulator.is_finished, np.inf, last_time + simulator.until).repeat(n_samples)
    parts = [(np.empty(0, int), np.empty(0), np.empty(0, int), np.empty(0, int))]

    def record(drawn: Futures, within: np.ndarray) -> None:
        future, times = (
            drawn.sequence * n_samples + drawn.sample,
            last_time[drawn.sequence] + drawn.time,
        )
        parts.append((future[within], times[within], drawn.types[within], drawn.vertices[within]))
        ends[future[np.isinf(drawn.wait)]] = np.inf
        ends[future[within & (drawn.step + 1 == simulator.n_events)]] = np.nan  # cut short

    simulator.run(n_samples, record)
    future, times, types, vertices = map(np.concatenate, zip(*parts, strict=True))
    order, sizes = np.argsort(future, kind="stable"), np.bincount(future, minlength=len(ends))
    vocabulary, starts = simulator.forecaster.vocabulary, last_time + simulator.silence
    futures: list[list[EventSequence]] = [[] for _ in sequences]
    for number, rows in enumerate(np.split(order, sizes.cumsum()[:-1])):
        index = number // n_samples
        marks = [
            None if known is None else known[codes[rows]]
            for known, codes in [(vocabulary.types, types), (vocabulary.vertices, vertices)]
        ]
        window = starts[index], ends[number]
        futures[index].append(sequences[index].later(times[rows], marks[0], marks[1], *window))
    return futures
