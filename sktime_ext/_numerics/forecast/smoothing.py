"""One pass of the bank of smoothers along each series, which forecasts from any of its points."""

from typing import NamedTuple

import numpy as np

from ..cleaning.outliers import FEWEST_VALUES, GAP
from ..kernels import inner, kernel
from . import bank as banks
from .bank import N_SMOOTHERS, Bank, Known, Views, make_views

_SURPRISE, _JUMP_RUN = 5.0, 3  # in mean absolute errors; and the surprises that make a jump
_N_CYCLES = 3  # the latest values at a row's phase that are candidates
_USUAL_FAR_SHARE = 0.3  # of the errors far ahead, in the weights at each time point
_USUAL_GROWTH, _MOST_GROWTH = (
    0.4,
    0.8,
)  # errors grow as this power of the steps; 0.5 in a random walk


class Requests(NamedTuple):
    """Rows to forecast. Row i lies ``steps[i]`` after the cell ``origins[origin_of[i]]``."""

    origins: np.ndarray  # rising; each has a value
    origin_of: np.ndarray  # sorted
    steps: np.ndarray
    known: Known


class Smoothed(NamedTuple):
    """What the smoothers make of some series. Cells after a series' last origin are NaN."""

    values: np.ndarray  # (n_cells,): y, bounded
    errors: np.ndarray  # of the forecasts one step ahead
    plain: np.ndarray  # y less its effects, with those forecasts in the gaps
    adjusted: np.ndarray  # y without its effects and its seasons
    least_errors: np.ndarray  # (n_origins, n_views + n_smoothers)
    growths: np.ndarray  # (n_origins,): the power of the steps by which errors grow
    # (n_rows, n): the mean of all smoothers, of each view and of each smoother; the last value;
    # and the last values at the row's phase of each season.
    forecasts: np.ndarray


def smooth(
    y: np.ndarray,
    known: Known,
    bounds: np.ndarray,
    requests: Requests,
    seasons: np.ndarray,
    shared: np.ndarray,
    lead: int,
) -> Smoothed:
    """Run the bank along the series that lie end to end in `y`.

    `shared` has the factor that all series have at each phase of the last season, or is empty.
    The smoothers are weighted by their errors one step and `lead` steps ahead.
    """
    views, n_origins = make_views(seasons, shared), len(requests.origins)
    n_means = len(views.rates) + N_SMOOTHERS
    values, errors, plain, adjusted = np.full((4, len(y)), np.nan)
    forecasts = np.empty((len(requests.steps), 2 + n_means + _N_CYCLES * len(seasons)))
    out = Smoothed(
        values,
        errors,
        plain,
        adjusted,
        np.empty((n_origins, n_means)),
        np.empty(n_origins),
        forecasts,
    )
    _smooth(y, known, bounds, requests, views, lead, out)
    return out


@kernel
def _smooth(
    y: np.ndarray,
    known: Known,
    bounds: np.ndarray,
    requests: Requests,
    views: Views,
    lead: int,
    out: Smoothed,
) -> None:
    one_step, far_ahead = np.empty((2, N_SMOOTHERS)), np.empty((2, N_SMOOTHERS))
    banks.set_reach(one_step, 1)
    banks.set_reach(far_ahead, lead)
    rates, scratch = np.empty((2, N_SMOOTHERS)), np.empty(out.least_errors.shape[1])
    origins, origin, row = requests.origins, 0, 0
    for series in range(len(bounds) - 1):
        first, stop = bounds[series], bounds[series + 1]
        while first < stop and np.isnan(y[first]):
            first += 1
        bank, plain, sums = (
            banks.new_bank(views, lead),
            np.empty((2, stop - first)),
            np.zeros((2, stop - first + 1)),
        )
        lags = np.full((known.phases.shape[1], views.seasons[-1], _N_CYCLES), np.nan)
        n_read = n_far = n_since_jump = run = side = 0
        low, high, is_signed = np.inf, -np.inf, False
        for cell in range(first, stop):
            if origin == len(origins) or origins[origin] >= stop:
                break
            time, value, added = cell - first, y[cell], known.added[cell]
            banks.set_time(bank, views, known, cell, is_signed)
            expected = banks.mean_forecast(bank, one_step)
            if np.isnan(value):
                followed = np.nan
            else:
                is_signed, n_read, n_far = (
                    is_signed or value < 0,
                    n_read + 1,
                    n_far + (time >= lead),
                )
                # A surprise counts only in part. After a run of them, the level has jumped.
                bound = _SURPRISE * banks.usual_error(bank) if n_read > FEWEST_VALUES else np.inf
                bound /= 1 + abs(run)
                side = int(value > expected + bound) - int(value < expected - bound)
                run = run + side if run * side > 0 else side
                if abs(run) == _JUMP_RUN:
                    _move_past(plain, sums, time, views.seasons[-1], value, expected)
                    for view in range(len(views.rates)):  # the fast trend has chased the jump
                        bank.trends[view, -1] = 0
                    followed, n_since_jump, run = value, 0, 0
                elif side:
                    followed, reach = expected + side * bound, GAP * (high - low) or np.inf
                    value = added + min(max(value - added, low - reach), high + reach)
                else:
                    followed = value
                low, high = min(low, value - added), max(high, value - added)
                n_since_jump += 1
                if time:
                    banks.score(bank, value, one_step, time, n_read - 1, n_far)
                    out.errors[cell] = value - expected
                banks.set_rates(rates, n_read, n_since_jump)
                _note_lags(lags, known.phases[cell], value - added)
            out.values[cell] = value
            out.adjusted[cell] = banks.follow(bank, followed, rates, time == 0)
            banks.promise(bank, far_ahead, time)
            filled = expected if np.isnan(value) else value
            out.plain[cell] = plain[0, time] = filled - added
            plain[1, time] = filled / known.factors[cell]
            for k in range(2):
                sums[k, time + 1] = sums[k, time] + plain[k, time]
            phases, is_surprise = known.phases[first:], side != 0
            banks.learn_profiles(bank, views, y[first:], phases, plain, sums, time, is_surprise)

            if origins[origin] == cell:
                banks.least_errors(bank, out.least_errors[origin])
                out.growths[origin] = _growth(bank, n_far)
                while row < len(requests.steps) and requests.origin_of[row] == origin:
                    banks.set_time(bank, views, requests.known, row, is_signed)
                    _forecast(bank, requests.steps[row], n_far, rates, scratch, out.forecasts[row])
                    _copy_lags(lags, plain[0, time], requests.known, row, out.forecasts[row])
                    row += 1
                origin += 1
            banks.weigh(bank, _USUAL_FAR_SHARE)


@inner
def _move_past(
    plain: np.ndarray, sums: np.ndarray, time: int, season: int, value: float, expected: float
) -> None:
    """Bring the season before a jump to the new level, so that no profile takes the jump in."""
    for place in range(max(0, time - season - _JUMP_RUN), time):
        if place <= time - _JUMP_RUN:
            plain[0, place] += value - expected
            plain[1, place] *= value / expected if expected > 0 else 1
        for k in range(2):
            sums[k, place + 1] = sums[k, place] + plain[k, place]


@inner
def _forecast(
    bank: Bank, steps: int, n_far: int, reach: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Write the means of the smoothers. The far errors count more, the further and the surer."""
    lead = len(bank.promised)
    evidence, reached = n_far / (n_far + 4 * lead), min(steps, lead)
    banks.weigh(bank, evidence * reached / (reached + 1.5) if steps > 1 else 0.0)
    banks.set_reach(reach, steps)
    out[0] = banks.mean_forecast(bank, reach)
    banks.partial_means(bank, reach, out[1:], scratch)


@inner
def _growth(bank: Bank, n_far: int) -> float:
    lead = len(bank.promised)
    ratio = banks.least(bank.far_errors.reshape(-1)) / banks.least(bank.near_errors.reshape(-1))
    seen = min(np.log(ratio) / np.log(lead), _MOST_GROWTH) if ratio > 1 else 0.0
    return (n_far * seen + lead * _USUAL_GROWTH) / (n_far + lead)


@inner
def _note_lags(lags: np.ndarray, phases: np.ndarray, value: float) -> None:
    for season in range(len(lags)):
        at_phase = lags[season, phases[season]]
        for cycle in range(_N_CYCLES - 1, 0, -1):
            at_phase[cycle] = at_phase[cycle - 1]
        at_phase[0] = value


@inner
def _copy_lags(lags: np.ndarray, last: float, known: Known, row: int, out: np.ndarray) -> None:
    """Write the last columns of a row's forecasts. The mean stands in for a value never seen."""
    place = len(out) - len(lags) * _N_CYCLES
    out[place - 1] = last + known.added[row]
    for season in range(len(lags)):
        for value in lags[season, known.phases[row, season]]:
            out[place] = out[0] if np.isnan(value) else value + known.added[row]
            place += 1
