"""What a forecaster learns before its network: seasons, special days, effects and a prior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._inputs.panels.axis import Axis
from ..._inputs.panels.calendar import LONGEST_SEASON, Calendar, calendar_seasons, fit_encoding
from ..._inputs.panels.covariates import Covariate
from ..._inputs.panels.history import Cells, History, in_blocks
from ..._numerics.forecast.effects import Sample, fit_effects, own_effects
from ..._numerics.forecast.quantiles import LEVELS
from ..._numerics.forecast.seasons import find_season
from .forecast_reader import Reader

_N_SEARCHED = 64  # series in which a season is looked for
_FEWEST_TO_SHARE = 5  # series whose mean profile says more than each one's own
_AMPLE_HORIZONS = 500  # of history in all series, from which the network is mostly trusted
_LEAST_SHARE = 0.1  # of a series' mean; its logarithm takes smaller values as this
# By the season: years, quarters, business days, days, months and weeks, as competitions have them.
_USUAL_HORIZONS = {1: 6, 4: 8, 5: 20, 7: 28, 12: 18, 52: 13}
_MOST_USUAL_HORIZON = 288  # a day of five minutes


def fit_reader(
    histories: Sequence[History],
    sample: Sequence[History],
    axis: Axis,
    covariates: list[Covariate],
    holidays: Mapping[str, np.ndarray],
    seasons: list[int] | None,
    horizon: int | None,
) -> Reader:
    """Learn what all series share from a `sample`, and the effects on each of `histories`."""
    usual = calendar_seasons(axis)
    if seasons is None:
        found = find_season([each.y for each in sample[:_N_SEARCHED]], usual, LONGEST_SEASON)
        seasons = sorted(usual + found)
    if horizon is None:
        season = (usual or seasons or [1 if axis.kind == "datetime" else 12])[0]
        horizon = _USUAL_HORIZONS.get(season, min(2 * season, _MOST_USUAL_HORIZON))
    cells, none = Cells.of(sample), np.empty(0)
    is_read, relative = ~np.isnan(cells.y), cells.y / cells.sizes()[cells.series]
    positions, places = np.unique(cells.positions[is_read], return_inverse=True)
    typical = np.bincount(places, relative[is_read]) / np.bincount(places)
    encoding = fit_encoding(axis, positions, typical, holidays)
    calendar = Calendar(axis, np.array(seasons, np.int64), encoding)
    # Errors far ahead are known late, so the smoothers are judged nearer, and the network sees to
    # the far steps. A small history teaches it too little for that.
    is_ample = is_read.sum() >= _AMPLE_HORIZONS * horizon
    lead = max(2, (horizon + 2) // 4 if is_ample else (horizon + 1) // 2)
    reader = Reader(calendar, covariates, horizon, lead, none, none, none)
    reader = replace(reader, effects=_fit_effects(reader, histories, cells))

    if seasons and len(sample) >= _FEWEST_TO_SHARE and not cells.is_signed.any():
        relative /= reader.shared_factors(cells.positions, cells.covariates)
        phases, n = calendar.phases(cells.positions[is_read])[:, -1], seasons[-1]
        sums, counts = np.bincount(phases, relative[is_read], n), np.bincount(phases, None, n)
        reader = replace(reader, shared=(sums + 1) / (counts + 1))
    latest = Cells.of([each.latest(2 * horizon) for each in sample])
    values = latest.y / reader.shared_factors(latest.positions, latest.covariates)
    return replace(reader, prior=np.nanquantile(values, LEVELS))


def _fit_effects(reader: Reader, histories: Sequence[History], sample: Cells) -> np.ndarray:
    # A row without a covariate is left out, unless that would leave out many.
    is_required = np.isnan(sample.covariates[~np.isnan(sample.y)]).mean(axis=0) < 0.1
    shared = [fit_effects(each) for each in _regressions(reader, sample, is_required)]
    effects = np.tile([each.means for each in shared], (len(histories) + 1, 1, 1))
    for block in in_blocks([len(each.y) for each in histories]) if effects.size else ():
        cells = Cells.of(histories[block])
        if any(each.deviations.any() for each in shared):
            own = map(own_effects, _regressions(reader, cells, is_required), shared)
            effects[block] = np.stack(list(own), axis=1)
        effects[block, 0] *= cells.sizes()[:, None]
    return effects


def _regressions(reader: Reader, cells: Cells, is_required: np.ndarray) -> list[Sample]:
    """Return the regressions of y, and of its logarithm, on the known columns."""
    phases, columns = reader.columns(cells.positions, cells.covariates)
    # The longest season is filtered out, unless it is the year and its harmonics are columns.
    is_filtered = phases.size and not (reader.calendar.n_waves and reader.calendar.has_year_season)
    phase = phases[:, -1].copy() if is_filtered else np.zeros(len(phases), np.int64)
    y = cells.y / cells.sizes()[cells.series]
    y[np.isnan(cells.covariates[:, is_required]).any(axis=1)] = np.nan
    logs = np.where(cells.is_signed[cells.series], np.nan, np.log(np.maximum(y, _LEAST_SHARE)))
    return [Sample(each, columns, phase, cells.bounds) for each in (y, logs)]
