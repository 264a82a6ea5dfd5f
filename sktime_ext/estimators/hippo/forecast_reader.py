"""The inputs of the forecaster's network, from histories and the rows after them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..._inputs.panels.calendar import Calendar
from ..._inputs.panels.covariates import Covariate, expand
from ..._inputs.panels.history import Cells, History
from ..._numerics.forecast.bank import Known
from ..._numerics.forecast.features import describe_origins, in_units, recent_effects
from ..._numerics.forecast.smoothing import Requests, smooth

_MOST_LOG_FACTOR = 3.0  # bounds the effect of a covariate far outside its range
# As candidates, in units: the bound on the forecast itself, and a covariate's deviation.
_MOST_OWN, _COVARIATE_SIZE = 8.0, 4.0
_EFFECT_RATES = 0.01, 0.002  # at which the network is told how strong the effects have been of late


class Rows(NamedTuple):
    """Rows to forecast, sorted by series and origin."""

    series: np.ndarray  # (n_rows,): places in a list of histories
    origins: np.ndarray  # the last cell of that history to be read; it has a value
    positions: np.ndarray
    covariates: np.ndarray


class Inputs(NamedTuple):
    """What the network reads. A forecast is ``bases + units * output``."""

    origins: np.ndarray  # (n_origins, n_features)
    origin_of: np.ndarray  # (n_rows,); the rest has as many rows
    steps: np.ndarray  # the features of each row
    candidates: np.ndarray  # other forecasts less the base, and covariates
    spreads: np.ndarray  # the size of the base's error to expect
    bases: np.ndarray  # the mean of the smoothers
    units: np.ndarray

    def in_units(self, y: np.ndarray) -> np.ndarray:
        """Return values of y as the network would give them."""
        return (y - self.bases) / np.where(self.units > 0, self.units, 1)


@dataclass(frozen=True)
class Reader:
    """All that a forecaster learns before its network."""

    calendar: Calendar
    covariates: list[Covariate]
    horizon: int
    lead: int  # the steps ahead at which the smoothers are judged
    # (n_series + 1, 2, n_columns): added to y, and as logarithms of factors. The last row is for
    # series that came after the fit, and is added in units of their mean absolute value so far.
    effects: np.ndarray
    shared: np.ndarray  # the factor of all series at each phase of the last season; may be empty
    prior: np.ndarray  # the quantiles of a series without a value, before the shared factors

    def to_state(self) -> dict[str, Any]:
        """Return the reader as arrays and plain values."""
        covariates = [each._asdict() for each in self.covariates]
        return vars(self) | {"calendar": self.calendar.to_state(), "covariates": covariates}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Return the reader that `to_state` gave."""
        covariates = [Covariate(**each) for each in state["covariates"]]
        calendar = Calendar.from_state(state["calendar"])
        return cls(**{**state, "calendar": calendar, "covariates": covariates})

    def columns(
        self, positions: np.ndarray, covariates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the phases of some rows, and their columns that have effects."""
        distinct, places = np.unique(positions, return_inverse=True)
        columns = expand(covariates, self.covariates), self.calendar.columns(distinct)[places]
        return self.calendar.phases(distinct)[places], np.hstack(columns)

    def shared_factors(self, positions: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Return what the season and the known columns multiply a typical series by."""
        known = self._known(positions, covariates, np.array([-1]), 1.0)
        return (
            known.factors * self.shared[known.phases[:, -1]] if len(self.shared) else known.factors
        )

    def read(self, histories: Sequence[History], numbers: np.ndarray, rows: Rows) -> Inputs:
        """Return the inputs for `rows`. `numbers` are the histories' places in the whole panel."""
        cells, seasons = Cells.of(histories), self.calendar.seasons
        at_origin = cells.bounds[rows.series] + rows.origins
        origins, origin_of = np.unique(at_origin, return_inverse=True)
        steps = rows.positions - cells.positions[at_origin]
        numbers, scales = np.minimum(numbers, len(self.effects) - 1), np.ones(len(cells.y))
        for index in np.flatnonzero(numbers == len(self.effects) - 1).tolist():
            sizes = abs(histories[index].y)
            means = np.nancumsum(sizes) / np.cumsum(sizes >= 0).clip(1)
            scales[cells.bounds[index] : cells.bounds[index + 1]] = means
        past = self._known(cells.positions, cells.covariates, numbers[cells.series], scales)
        ahead = self._known(
            rows.positions, rows.covariates, numbers[rows.series], scales[at_origin]
        )

        requests = Requests(origins, origin_of, steps, ahead)
        smoothed = smooth(cells.y, past, cells.bounds, requests, seasons, self.shared, self.lead)
        described = describe_origins(smoothed, cells.bounds, origins, seasons, self.horizon)
        bases, units = smoothed.forecasts[:, 0], described.units[origin_of]
        others = [smoothed.forecasts[:, 1:] - bases[:, None]]
        if self.effects.size:
            others += [ahead.added, ahead.added - past.added[at_origin]]
            for rate in _EFFECT_RATES:
                recent = recent_effects(
                    smoothed.plain,
                    past.added,
                    cells.bounds,
                    origins,
                    described.units,
                    seasons,
                    rate,
                )
                level, usual, gain = (each[origin_of] for each in recent)
                change = ahead.added - usual
                others += [change, gain * change, gain * units, level + ahead.added - bases]
        candidates = in_units(np.column_stack([*others, bases]), np.where(units > 0, units, np.inf))

        # Each number's change since the origin, and since the row's phase in each last season.
        is_number = np.array([each.categories is None for each in self.covariates], bool)
        now, first = rows.covariates[:, is_number], cells.bounds[rows.series]
        before = [np.maximum(at_origin - -steps % season, first) for season in [1, *seasons]]
        changes = np.nan_to_num(
            np.hstack([now - cells.covariates[each][:, is_number] for each in before])
        )
        within = np.minimum(steps, self.horizon)
        features = [
            np.arcsinh(candidates),
            np.column_stack(
                [within / self.horizon, np.log(within), 1 / within, np.log(ahead.factors)]
            ),
            self.calendar.features(rows.positions),
            expand(rows.covariates, self.covariates),
            changes,
        ]
        candidates[:, -1] /= 1 + abs(candidates[:, -1]) / _MOST_OWN
        numeric = _COVARIATE_SIZE * np.hstack([np.nan_to_num(now), changes])
        spreads = described.errors[origin_of] * steps ** smoothed.growths[origin_of]
        return Inputs(
            described.features,
            origin_of,
            np.hstack(features, dtype=np.float32),
            np.hstack([candidates, numeric], dtype=np.float32),
            spreads.astype(np.float32),
            bases,
            units,
        )

    def _known(
        self, positions: np.ndarray, covariates: np.ndarray, numbers: np.ndarray, scales: Any
    ) -> Known:
        phases, columns = self.columns(positions, covariates)
        added, logs = ((columns * self.effects[numbers, k]).sum(axis=1) for k in (0, 1))
        return Known(phases, added * scales, np.exp(logs.clip(-_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)))
