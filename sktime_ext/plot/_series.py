"""What the series featurizers see in one case."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from .._inputs.series.collections import read_series
from .._inputs.series.containers import as_collection
from .._inputs.series.time_channel import as_times, origin_of, read_clocks, start_times
from ._display import Display, check_index, check_kind, literal

_DECIBELS = "Power (dB)"
_DECIBEL_RANGE = 80


class SpectrogramDisplay(Display):
    """One channel's spectrum over time.

    Parameters
    ----------
    values : ndarray of shape (n_bins, n_frames)
        The spectrogram.
    times : ndarray of shape (n_frames,)
        The center of each frame.
    frequencies : ndarray of shape (n_bins,)
        The center of each bin or band, or the number of each MFCC.
    labels : tuple of str, default=("Time", "Frequency", "Value")
        Of the two axes and the color bar.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    image_ : matplotlib AxesImage
        The picture.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import STFTFeaturizer
    >>> from sktime_ext.plot import SpectrogramDisplay
    >>> chirp = np.sin(np.arange(2000) ** 2 / 2000)
    >>> SpectrogramDisplay.from_estimator(STFTFeaturizer(128).fit([chirp]), chirp).values.shape
    (65, 63)
    """

    def __init__(
        self,
        values: np.ndarray,
        times: np.ndarray,
        frequencies: np.ndarray,
        labels: tuple[str, str, str] = ("Time", "Frequency", "Value"),
    ) -> None:
        self.values, self.times, self.frequencies, self.labels = values, times, frequencies, labels

    @classmethod
    def from_estimator(
        cls, estimator: Any, case: Any, *, channel: int = 0, ax: Any = None, **style: Any
    ) -> Self:
        """Draw the frames that a featurizer pools or passes on.

        Parameters
        ----------
        estimator : STFTFeaturizer
            Fitted, with any `output`. Complex spectra are shown by their magnitude.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            One series.
        channel : int, default=0
            The channel to show.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        SpectrogramDisplay
            The drawn display.
        """
        check_kind(estimator, "n_fft_", "STFTFeaturizer")
        channel = check_index(channel, "channel", range(estimator.n_channels_in_))
        params, frames = estimator.fitted_params_, _transform_case(estimator, case, "sequence")
        values = frames.reshape(estimator.n_channels_in_, estimator.n_bins_, -1)[channel]
        values = np.abs(values) if params["scale"] == "complex" else values
        rate = params["sample_rate"]
        centres = np.arange(values.shape[1]) * estimator.hop_length_
        times = (centres + (0 if params["center"] else estimator.n_fft_ / 2)) / (rate or 1)
        time_label = "Time (s)" if rate else "Time (samples)"
        if params["n_mfcc"]:
            rows, labels = np.arange(len(values)), ("MFCC", "Value")
        else:
            value_label = {"log": _DECIBELS, "power": "Power"}.get(params["scale"], "Magnitude")
            rows = estimator.frequencies_
            labels = f"Frequency ({'Hz' if rate else 'cycles per sample'})", value_label
        return cls(values, times, rows, (time_label, *labels)).plot(ax, **style)

    def plot(self, ax: Any = None, *, colorbar: bool = True, **style: Any) -> Self:
        """Draw the spectrogram.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        colorbar : bool, default=True
            Whether to add a color bar.
        **style
            For ``Axes.pcolorfast``, such as `cmap` or `vmin`. Decibels show their top 80.

        Returns
        -------
        SpectrogramDisplay
            This display.
        """
        ax, defaults = self._open(ax), {"cmap": "magma"}
        if self.labels[2] == _DECIBELS and "norm" not in style:
            top = style.get("vmax", self.values.max())
            defaults["vmin"] = max(min(self.values.min(), top), top - _DECIBEL_RANGE)
        edges = _edges(self.times), _edges(self.frequencies)
        self.image_ = ax.pcolorfast(*edges, self.values, **defaults | style)
        ax.set(xlabel=self.labels[0], ylabel=self.labels[1])
        ax.locator_params(axis="y", integer=self.frequencies.dtype.kind == "i")
        if colorbar:
            self.figure_.colorbar(self.image_, ax=ax, label=self.labels[2])
        return self


class ReconstructionDisplay(Display):
    """One channel of a series, and what a HiPPO memory keeps of it.

    Parameters
    ----------
    times : ndarray of shape (n_samples,)
        When each sample ends.
    values : ndarray of shape (n_samples,)
        The samples, without the missing ones.
    memory_times : ndarray of shape (n_points,)
        Where the reconstruction is taken.
    memory_values : ndarray of shape (n_points,)
        The reconstruction.
    name : str, default="Reconstruction"
        Its label.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    line_ : matplotlib Line2D
        The reconstruction.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import HiPPOFeaturizer
    >>> from sktime_ext.plot import ReconstructionDisplay
    >>> x = np.sin(np.arange(200) / 10)
    >>> ReconstructionDisplay.from_estimator(HiPPOFeaturizer(16).fit([x]), x).name
    'legs, order 16'
    """

    def __init__(
        self,
        times: np.ndarray,
        values: np.ndarray,
        memory_times: np.ndarray,
        memory_values: np.ndarray,
        name: str = "Reconstruction",
    ) -> None:
        self.times, self.values, self.name = times, values, name
        self.memory_times, self.memory_values = memory_times, memory_values

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        case: Any,
        *,
        channel: int | None = None,
        n_timepoints: int | None = None,
        name: str | None = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a series and the reconstruction from its final state.

        Parameters
        ----------
        estimator : HiPPOFeaturizer
            Fitted, with any `output`.
        case : array-like of shape (n_channels, n_timepoints) or (n_timepoints,)
            One series.
        channel : int, default=None
            The channel of `case` to show. None is the first that is not the time channel.
        n_timepoints : int, default=None
            As in ``inverse_transform``. None covers the series for ``"legs"``, and else one window.
        name : str, default=None
            The label. None gives the measure and order.
        ax : matplotlib Axes, default=None
            None makes a new figure.
        **style
            For :meth:`plot`.

        Returns
        -------
        ReconstructionDisplay
            The drawn display.
        """
        check_kind(estimator, "step_", "HiPPOFeaturizer")
        params, clock = estimator.fitted_params_, estimator.time_channel_
        cases = read_series(
            estimator, as_collection(case), reset=False, scan=False, time_channel=clock
        )
        signals = [c for c in range(cases.n_channels) if c != clock]
        channel = check_index(signals[0] if channel is None else channel, "channel", cases[0])
        if channel == clock:
            raise ValueError(f"channel={channel} is the time channel.")
        state = _transform_case(estimator, case, "features")
        values, times, start = cases[0][channel], np.arange(cases.lengths[0], dtype=float), -1.0
        if clock is not None:
            origin = origin_of(cases[0][clock])
            times = as_times(cases[0][clock], origin) + origin
            start = start_times(read_clocks(cases, clock), estimator.step_)[0] + origin
        present = ~np.isnan(values)
        if not present.any():
            raise ValueError(f"Channel {channel} has no sample that is not missing.")
        times, values, whole = times[present], values[present], params["measure"] == "legs"
        n_points = max(len(present), 8 * params["order"]) if whole else None
        memory = estimator.inverse_transform(state[None], n_timepoints or n_points)
        memory = memory.reshape(len(signals), -1)[signals.index(channel)]
        step = (times[-1] - start) / len(memory) if whole else estimator.step_
        memory_times = times[-1] - step * (np.arange(len(memory), 0, -1) - 0.5)
        name = f"{params['measure']}, order {params['order']}" if name is None else name
        return cls(times, values, memory_times, memory, name).plot(ax, **style)

    def plot(self, ax: Any = None, *, show_series: bool = True, **style: Any) -> Self:
        """Draw the series, each sample held back to the one before, and the reconstruction.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.
        show_series : bool, default=True
            False adds only the reconstruction, to compare several on the same axes.
        **style
            For the reconstruction's ``Axes.plot``.

        Returns
        -------
        ReconstructionDisplay
            This display.
        """
        ax = self._open(ax)
        if show_series:
            ax.step(self.times, self.values, where="pre", color="0.7", linewidth=1, label="Series")
        style = {"label": literal(self.name)} | style
        (self.line_,) = ax.plot(self.memory_times, self.memory_values, **style)
        # A fading memory's reconstruction diverges in the distant past.
        low, high = float(self.values.min()), float(self.values.max())
        if high > low:
            bottom, top = ax.get_ylim()
            ax.set_ylim(max(bottom, 2 * low - high), min(top, 2 * high - low), auto=None)
        ax.set(xlabel="Time", ylabel="Value")
        ax.legend(loc="upper left")
        return self


def _transform_case(estimator: Any, case: Any, output: str) -> np.ndarray:
    featurizer = deepcopy(estimator).set_output(transform="default")
    featurizer.fitted_params_["output"] = output
    return featurizer.transform(as_collection(case))[0]


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
