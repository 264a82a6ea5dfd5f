"""A bank of exponential smoothers, weighted by their recent errors, one time point at a time.

A *view* takes the known effects and a seasonal profile out of the series, by subtraction or by
division. Each *smoother* follows what each view leaves. The rates are fixed, so nothing is fitted,
and every error is that of a true forecast.
"""

from typing import NamedTuple

import numpy as np

from ..kernels import inner, kernel

# A row for each smoother: the rates of its level and its trend, the trend's damping (0 for no
# trend), and the share of its last error that is left after each step.
_LEVEL_RATES, _TREND_RATES, _DAMPINGS, _DECAYS = np.array(
    [
        [1.0, 0.0, 0.0, 0.0],
        [0.5, 0.0, 0.0, 0.0],
        [0.2, 0.0, 0.0, 0.0],
        [0.06, 0.0, 0.0, 0.0],
        [0.003, 0.0, 0.0, 0.8],
        [0.05, 0.0, 0.0, 0.6],
        [0.01, 0.0, 0.0, 0.92],
        [1.0, 0.01, 0.999, 0.0],
        [0.5, 0.01, 0.999, 0.0],
        [0.2, 0.005, 0.999, 0.0],
        [0.06, 0.002, 0.999, 0.0],
        [1.0, 0.3, 0.92, 0.0],
    ]
).T.copy()
N_SMOOTHERS = len(_LEVEL_RATES)
# Each season's profiles: the rate, and whether a value is compared with a centered moving average.
# That is more exact than the average before the value, but half a season late.
_PROFILES = (0.01, True), (0.3, True), (0.8, False)
# The errors one step ahead fade fast, to notice a change. Those further ahead overlap, so they fade
# slower by the steps that they overlap.
_NEAR_RATE, _LEAST_OVERLAP = 0.05, 12
_POWER = 16  # a smoother whose error is 4% higher has half the weight
_LEAST_FACTOR = 0.01  # keeps a division by the profile of a closed day finite


class Known(NamedTuple):
    """What is known in advance at some times."""

    phases: np.ndarray  # (n, n_seasons)
    added: np.ndarray  # (n,): the effects of the known columns, if they add
    factors: np.ndarray  # (n,): and if they multiply


class Views(NamedTuple):
    """Even views subtract and odd ones divide. The first two have no profile of their own."""

    seasons: np.ndarray  # (n_views,): the length
    columns: np.ndarray  # the season's place among the phases
    rates: np.ndarray
    delays: np.ndarray
    shared: np.ndarray  # view 1's factor at each phase of the last season; may be empty


class Bank(NamedTuple):
    """The state of the smoothers. Each array ends in (n_views, n_smoothers) unless it says not."""

    levels: np.ndarray
    trends: np.ndarray
    misses: np.ndarray  # the last value less the level
    near_errors: np.ndarray  # mean absolute errors one step ahead
    far_errors: np.ndarray  # and `lead` steps ahead
    promised: np.ndarray  # a ring of the last `lead` forecasts for so far ahead
    weights: np.ndarray
    profiles: np.ndarray  # (n_views, n_phases, 3): fading sums of values, of averages and of ones
    # (n_views,): at the time in hand, y is ``shift + gain * adjusted``.
    shifts: np.ndarray
    gains: np.ndarray


def make_views(seasons: np.ndarray, shared: np.ndarray) -> Views:
    """Return the views of a series with these seasons."""
    pairs = [(1, 0, 0.0, 0)] + [
        (season, column, rate, season // 2 * is_centred)
        for column, season in enumerate(seasons.tolist())
        for rate, is_centred in _PROFILES
    ]
    lengths, columns, rates, delays = (np.repeat(each, 2) for each in zip(*pairs, strict=True))
    return Views(lengths, columns, rates, delays, shared)


@kernel
def new_bank(views: Views, lead: int) -> Bank:
    """Return the state before a series begins."""
    n_views = len(views.rates)
    state = np.zeros((6 + lead, n_views, N_SMOOTHERS))
    state[5] = 1 / (n_views * N_SMOOTHERS)
    profiles, ways = np.zeros((n_views, views.seasons[-1], 3)), np.empty((2, n_views))
    levels, trends, misses, near, far, weights = (
        state[0],
        state[1],
        state[2],
        state[3],
        state[4],
        state[5],
    )
    return Bank(levels, trends, misses, near, far, state[6:], weights, profiles, ways[0], ways[1])


@inner
def set_reach(reach: np.ndarray, steps: int) -> None:
    """Write how many times a forecast adds each smoother's trend (row 0) and its last miss."""
    for k in range(N_SMOOTHERS):
        reach[0, k] = _DAMPINGS[k] * (1 - _DAMPINGS[k] ** steps) / (1 - _DAMPINGS[k])
        reach[1, k] = _DECAYS[k] ** steps


@inner
def set_time(bank: Bank, views: Views, known: Known, row: int, is_signed: bool) -> None:
    """Set the shifts and gains for a row of `known`. Negative values rule out factors."""
    for view in range(len(views.rates)):
        shift, factor = 0.0, 1.0
        if view >= 2:
            sums = bank.profiles[view, known.phases[row, views.columns[view]]]
            shift = (sums[0] - sums[1]) / sums[2] if sums[2] else 0.0
            factor = sums[0] / sums[1] if sums[1] > 0 else 1.0
        elif len(views.shared):
            factor = views.shared[known.phases[row, -1]]
        if view % 2 == 0:
            bank.shifts[view], bank.gains[view] = known.added[row] + shift, 1
        elif is_signed:
            bank.shifts[view], bank.gains[view] = bank.shifts[view - 1], 1
        else:
            bank.shifts[view], bank.gains[view] = 0, known.factors[row] * max(factor, _LEAST_FACTOR)


@inner(inline="always")
def _adjusted(bank: Bank, view: int, k: int, reach: np.ndarray) -> float:
    """Return one smoother's forecast of what one view leaves."""
    return (
        bank.levels[view, k]
        + reach[0, k] * bank.trends[view, k]
        + reach[1, k] * bank.misses[view, k]
    )


@inner(fastmath={"reassoc", "contract"})
def mean_forecast(bank: Bank, reach: np.ndarray) -> float:
    """Return the weighted mean of all forecasts."""
    total = 0.0
    for view in range(len(bank.gains)):
        for k in range(N_SMOOTHERS):
            forecast = bank.shifts[view] + bank.gains[view] * _adjusted(bank, view, k, reach)
            total += bank.weights[view, k] * forecast
    return total


@inner
def partial_means(bank: Bank, reach: np.ndarray, out: np.ndarray, totals: np.ndarray) -> None:
    """Write the weighted mean of each view's forecasts, and then of each smoother's."""
    n_views = len(bank.gains)
    for place in range(len(totals)):
        out[place] = totals[place] = 0
    for view in range(n_views):
        for k in range(N_SMOOTHERS):
            forecast = bank.shifts[view] + bank.gains[view] * _adjusted(bank, view, k, reach)
            for place in view, n_views + k:
                out[place] += bank.weights[view, k] * forecast
                totals[place] += bank.weights[view, k]
    for place in range(len(totals)):
        out[place] /= totals[place]


@inner
def least_errors(bank: Bank, out: np.ndarray) -> None:
    """Write the error of each view's best smoother, and then of each smoother's best view."""
    near, far, n_views = bank.near_errors, bank.far_errors, len(bank.gains)
    for view in range(n_views):
        out[view] = (least(near[view]) + least(far[view])) / 2
    for k in range(N_SMOOTHERS):
        out[n_views + k] = (least(near[:, k]) + least(far[:, k])) / 2


@inner(fastmath={"contract"})
def score(
    bank: Bank, value: float, one_step: np.ndarray, time: int, n_near: int, n_far: int
) -> None:
    """Count the errors at a value. The far ones are the near ones until the first fall due."""
    # At first the rates weigh an error by the square of its place, so that the start is forgotten.
    near_rate = max(3 / (n_near + 2), _NEAR_RATE)
    far_rate = max(3 / (n_far + 2), _NEAR_RATE / max(len(bank.promised), _LEAST_OVERLAP))
    promised, near, far = (
        bank.promised[time % len(bank.promised)],
        bank.near_errors,
        bank.far_errors,
    )
    for view in range(len(bank.gains)):
        rest, gain = value - bank.shifts[view], bank.gains[view]
        for k in range(N_SMOOTHERS):
            error = abs(rest - gain * _adjusted(bank, view, k, one_step))
            near[view, k] += near_rate * (error - near[view, k])
            error = abs(rest - gain * promised[view, k])
            far[view, k] = (
                far[view, k] + far_rate * (error - far[view, k]) if n_far else near[view, k]
            )


@inner(fastmath={"contract"})
def promise(bank: Bank, reach: np.ndarray, time: int) -> None:
    """Note the forecasts for `lead` steps after this time."""
    promised = bank.promised[time % len(bank.promised)]
    for view in range(len(bank.gains)):
        for k in range(N_SMOOTHERS):
            promised[view, k] = _adjusted(bank, view, k, reach)


@inner
def set_rates(rates: np.ndarray, n_read: int, n_since_jump: int) -> None:
    """Write the rates for the latest value. At first they give a mean, or a line of shrunk slope.

    After a jump, the levels start anew, except those that the series is expected to return to.
    """
    for k in range(N_SMOOTHERS):
        n = n_read if _DECAYS[k] else n_since_jump
        if _DAMPINGS[k] == 0:
            rates[0, k], rates[1, k] = max(_LEVEL_RATES[k], 1 / n), 0
        else:
            start = max(_LEVEL_RATES[k] / (n_read + 2), 6 / (n_read + 12) ** 2)
            rates[0, k] = max(_LEVEL_RATES[k], 2 * (2 * n - 1) / (n * (n + 1)))
            rates[1, k] = max(_TREND_RATES[k], start) if n > 1 else 0


@inner(fastmath={"reassoc", "contract"})
def follow(bank: Bank, value: float, rates: np.ndarray, is_first: bool) -> float:
    """Move the smoothers on by a step, and return the weighted mean of the views of the value.

    A value of NaN leaves their trends to carry them.
    """
    mean = 0.0
    for view in range(len(bank.gains)):
        adjusted = (value - bank.shifts[view]) / bank.gains[view]
        # Under a small factor, a value says little.
        trust = 1.0 if is_first else min(1.0, 2 * bank.gains[view])
        for k in range(N_SMOOTHERS):
            trend = _DAMPINGS[k] * bank.trends[view, k]
            level = bank.levels[view, k] + trend
            error = 0.0 if np.isnan(value) else trust * (adjusted - level)
            bank.levels[view, k] = level + rates[0, k] * error
            bank.trends[view, k] = trend + rates[1, k] * error
            kept = _DECAYS[k] * bank.misses[view, k]
            bank.misses[view, k] = kept if np.isnan(value) else (1 - rates[0, k]) * error
            mean += bank.weights[view, k] * (level + error)
    return mean


@inner
def usual_error(bank: Bank) -> float:
    """Return the larger of the best smoothers' errors one step and `lead` steps ahead."""
    return max(least(bank.near_errors.reshape(-1)), least(bank.far_errors.reshape(-1)))


@inner(fastmath={"reassoc", "contract"})
def weigh(bank: Bank, far_share: float) -> None:
    """Set weights that fall with a power of the errors, and sum to 1."""
    near, far = bank.near_errors.reshape(-1), bank.far_errors.reshape(-1)
    weights, total = bank.weights.reshape(-1), 0.0
    # The bounds keep all finite, and above 0, where a smoother has made no error at all.
    near_least, far_least = max(least(near), 1e-300), max(least(far), 1e-300)
    for k in range(len(weights)):
        ratios = min(near[k] / near_least, 1e6), min(far[k] / far_least, 1e6)
        weights[k] = (1 / max((1 - far_share) * ratios[0] + far_share * ratios[1], 1.0)) ** _POWER
        total += weights[k]
    for k in range(len(weights)):
        weights[k] *= 1 / total


@inner
def learn_profiles(
    bank: Bank,
    views: Views,
    y: np.ndarray,
    phases: np.ndarray,
    plain: np.ndarray,
    sums: np.ndarray,
    time: int,
    is_surprise: bool,
) -> None:
    """Compare a value with the mean of a season around it or before it, for each profile.

    `plain` has the series less its effects and over its factors, and `sums` their running sums.
    """
    for view in range(2, len(views.rates)):
        season, delay, totals = views.seasons[view], views.delays[view], sums[view % 2]
        # Only a centered average can tell a surprise of the season from one of the level.
        if time + 1 < season or (is_surprise and not delay):
            continue
        average = (totals[time + 1] - totals[time + 1 - season]) / season
        if delay and season % 2 == 0 and time >= season:
            average = (average + (totals[time] - totals[time - season]) / season) / 2
        # The first season has only its own mean to go by, which leaves its trend in.
        first, last, weight = (
            (0, time, 0.3) if time + 1 == season else (time - delay, time - delay, 1.0)
        )
        for place in range(first, last + 1):
            if not np.isnan(y[place]):
                profile = bank.profiles[view, phases[place, views.columns[view]]]
                for k, new in enumerate((plain[view % 2, place], average, 1.0)):
                    profile[k] = (1 - views.rates[view]) * profile[k] + weight * new


@inner
def least(values: np.ndarray) -> float:
    """Return the least of some values, without the memory that ``min`` takes."""
    result = np.inf
    for k in range(len(values)):
        result = min(result, values[k])
    return result
