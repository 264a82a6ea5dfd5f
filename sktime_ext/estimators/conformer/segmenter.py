"""A class for each time point of a recording."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Self

import numpy as np
import torch

from ..._base import check_count, draw_seed
from ..._inputs.series.cases import Cases
from ..._inputs.series.collections import read_series
from ..._inputs.series.targets import check_classes
from ..._inputs.weights import class_weights, read_groups, read_weights
from ..._numerics.blocks import SMALL_BLOCK
from ..._training.estimator import has_validation
from .._segmenter import SegmenterMixin
from ..hippo.point_model import fit_labels, outputs_between
from . import sizing
from .base import MAX_FRAMES, BaseConformer
from .data import SeriesData
from .network import SegmentNetwork
from .scaling import measure_scaling
from .survey import Sample, draw_sample, plan_distortion
from .tasks import Segmentation
from .windows import Runs, WindowData, WindowItems, Windows, labelled_runs, predict_pieces

_QUICK_SHARE = 0.7  # an even share did worse on held-out subjects


class ConformerSegmenter(SegmenterMixin, BaseConformer):
    """Label every time point of recordings of any length, with a Conformer.

    It cuts the recordings into windows itself, and fades each window's prediction into the next.
    By default that is blended with the prediction of :class:`HiPPOSegmenter`.

    Parameters
    ----------
    unlabelled : label, optional
        The label of time points that are neither trained on nor scored. It may be NaN.
    window : int or "auto", default="auto"
        Time points that the network reads at once. "auto" is 64 frames.
    d_model : int, default=64
        The width of a frame.
    n_layers : int, default=2
        The number of Conformer blocks.
    n_heads : int, default=4
        Attention heads in a block; it must divide `d_model`.
    kernel_size : int, default=7
        The odd length of the depthwise filters, in frames.
    subsampling : int or "auto", default="auto"
        Time points per frame. "auto" gives a short segment about eight frames.
    dropout : float, default=0.0
        Dropout rate of each residual branch.
    augment : bool or "auto", default="auto"
        Random warps of time, which move the labels too, and gains and offsets in training.
        "auto" keeps them too weak to erase the labels; True holds them at full strength.
    blend : float or "auto", default="auto"
        The weight of the quick model, from 0 (the network alone) to 1. "auto" is 0.7.
    n_threads : int or None, default=None
        Threads of the quick model. None follows the process's BLAS and OpenMP limits.
    class_weight : dict or "balanced", optional
        Weights of the classes in the loss. "balanced" gives each the same total.
    max_epochs : int or "auto", default="auto"
        Passes over the windows. "auto" takes more steps for more windows, and twice as many
        for the network alone.
    batch_size : int or "auto", default="auto"
        Windows per step.
    lr : float, default=0.005
        The peak learning rate of the one-cycle schedule.
    weight_decay : float, default=0.4
        AdamW's decay of the weight matrices.
    early_stopping : bool or "auto", default="auto"
        Whether to keep the epoch with the least validation loss. Without `X_val`, True holds out
        stretches that no training window overlaps, and "auto" does not stop early.
    validation_fraction : float, default=0.15
        The share of windows to hold out.
    callbacks : list, optional
        skorch callbacks.
    warm_start : bool, default=False
        Whether `fit` goes on from the present weights and scales. New classes get a new
        last layer.
    checkpoint : str or path, optional
        A folder to save the training to, and to resume it from.
    device : str or torch.device, default="auto"
        "auto" takes CUDA if there is one, and otherwise the CPU.
    precision : {"auto", "float32", "bf16"}, default="auto"
        "auto" trains in bfloat16 on GPUs that have it. Predictions never use it.
    random_state : int or RandomState, optional
        Seeds the weights, the batches, the dropout and the augmentation.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does on a terminal and in a notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, without `unlabelled`.
    blend_ : float
        The weight of the quick model.
    window_ : int
        Time points per window.
    subsampling_ : int
        Time points per frame.
    module_ : torch.nn.Module
        The network.
    history_ : list of dict
        Each epoch's losses, learning rate and duration.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of shape (n_channels,)
        Their names, if the training recordings had names.

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import ConformerSegmenter
    >>> labels = np.repeat(["rest", "walk", "rest", "walk"], [300, 200, 150, 350])
    >>> signal = np.sin(np.arange(1000)) * np.where(labels == "walk", 1, 0.1)
    >>> model = ConformerSegmenter(max_epochs=30, random_state=0).fit([signal], [labels])
    >>> model.predict([signal[250:700]])[0][[0, 150, 320]].tolist()
    ['rest', 'walk', 'rest']
    """

    classes_: np.ndarray
    _quick_: dict[str, Any] | None

    def __init__(
        self,
        *,
        unlabelled: Any = None,
        window: int | str = "auto",
        d_model: int = 64,
        n_layers: int = 2,
        n_heads: int = 4,
        kernel_size: int = 7,
        subsampling: int | str = "auto",
        dropout: float = 0.0,
        augment: bool | str = "auto",
        blend: float | str = "auto",
        n_threads: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        max_epochs: int | str = "auto",
        batch_size: int | str = "auto",
        lr: float = 0.005,
        weight_decay: float = 0.4,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.15,
        callbacks: list[Any] | None = None,
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | str = "auto",
    ) -> None:
        self.unlabelled = unlabelled
        self.window = window
        self.d_model = d_model
        self.n_layers = n_layers
        self.n_heads = n_heads
        self.kernel_size = kernel_size
        self.subsampling = subsampling
        self.dropout = dropout
        self.augment = augment
        self.blend = blend
        self.n_threads = n_threads
        self.class_weight = class_weight
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.device = device
        self.precision = precision
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Fit the quick model and the network.

        Parameters
        ----------
        X : list or array
            Recordings of shape ``(n_channels, n_timepoints)``, or DataFrames with one row per
            time point, of any lengths. NaN is a missing value.
        y : list of array-like
            For each recording, one label per time point, or per epoch of one length.
        sample_weight : array-like of shape (n_recordings,), optional
            Weights of the recordings in the loss.
        groups : array-like of shape (n_recordings,), optional
            The machine or subject of each recording. The quick model holds out whole groups.
        X_val, y_val : optional
            Validation recordings. They decide early stopping, and are not trained on.

        Returns
        -------
        self
            The fitted segmenter.
        """
        with self._fitting(resume=self._warm):
            self._check_parameters()
            check_count(self.window, "window", or_=["auto"])
            cases = read_series(self, X, reset=not self._warm, allow_nan=True)
            weight = read_weights(sample_weight, len(cases))
            weight = np.ones(len(cases)) if weight is None else weight
            labels, known = self._read_training_labels(y, cases, weight)
            new_head = self._set_classes(labels)
            codes = self._encode(labels, known)
            runs = labelled_runs(codes)
            windows = self._set_up(cases, codes)

            totals = np.bincount(
                runs.label, runs.length * weight[runs.recording], len(self.classes_)
            )
            class_weight = class_weights(self.class_weight, self.classes_, totals)
            groups = read_groups(groups, len(cases))
            # A warm start on fewer windows or classes keeps the quick model that has seen more.
            if (
                new_head
                or not self._quick_
                or (len(windows.cases) >= self._n_cases_ and totals.all())
            ):
                self._quick_ = self._fit_quick(cases, codes, class_weight, weight, groups)
            share = _QUICK_SHARE if isinstance(self.blend, str) else float(self.blend)
            self.blend_ = share if self._quick_ else 0.0
            train, valid = self._items(windows, class_weight, weight), None
            if has_validation(X_val, y_val):
                held_out = read_series(self, X_val, reset=False, allow_nan=True)
                codes = self._encode(*self._read_labels(y_val, held_out))
                windows_held_out = Windows(held_out.data, codes, self.window_)
                valid = self._items(windows_held_out, class_weight, np.ones(len(held_out)))
            self._fit_network(train, valid, self._sample(cases, runs), new_head)
        return self

    def _set_classes(self, labels: list[np.ndarray]) -> bool:
        """Set `classes_`, and say whether they need a new last layer."""
        classes = np.unique(np.concatenate([np.unique(row) for row in labels if len(row)]))
        if self._warm and set(classes) <= set(self.classes_):
            return False
        self.classes_ = check_classes(classes)
        return True

    def _set_up(self, cases: Cases, codes: list[np.ndarray]) -> Windows:
        """Fix the frames, windows, scaling and network, unless the fit goes on from them."""
        if not self._warm:
            auto = isinstance(self.subsampling, str)
            factor = sizing.segment_subsampling(codes) if auto else int(self.subsampling)
            self.subsampling_ = factor
        auto_window = sizing.WINDOW_FRAMES * self.subsampling_
        self.window_ = auto_window if isinstance(self.window, str) else int(self.window)
        if self.window_ > MAX_FRAMES * self.subsampling_:
            raise ValueError(
                f"window={self.window_:,} at subsampling={self.subsampling_} is more than the "
                f"{MAX_FRAMES:,} frames that attention takes. Shorten it, or subsample more."
            )
        windows = Windows(cases.data, codes, self.window_)
        if not self._warm:
            self._scaling_ = measure_scaling(windows.cases, by_case=False, whole_cases=False)
        self._set_network(len(self.classes_))
        return windows

    def _fit_quick(self, cases: Cases, *targets: Any) -> dict[str, Any] | None:
        if self.blend == 0:
            return None
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        run: dict[str, Any] = {"seed": seed, "n_threads": self.n_threads, "verbose": self.verbose}
        return fit_labels(cases, *targets, causal=False, window="auto", **run)

    def _items(self, windows: Windows, class_weight: np.ndarray, weight: np.ndarray) -> WindowItems:
        data = WindowData(windows, self._scaling_, class_weight, weight)
        return WindowItems(data, lengths=windows.lengths)

    def _sample(self, cases: Cases, runs: Runs) -> Sample:
        """Return stretches of one label each, which show what augmentation must not blur."""
        lengths = np.minimum(runs.length, self.window_)
        starts = runs.start + (runs.length - lengths) // 2
        places = zip(runs.recording.tolist(), starts, lengths, strict=True)
        stretches = [cases[index][:, start : start + n] for index, start, n in places]
        return draw_sample(SeriesData(stretches, self._scaling_, {}), lengths, runs.label)

    def _fit_network(
        self, train: WindowItems, valid: WindowItems | None, sample: Sample, new_head: bool
    ) -> None:
        lengths, batch_size = train.data.windows.lengths, self.batch_size
        if isinstance(batch_size, str):
            batch_size = sizing.auto_batch_size(lengths, self.n_channels_in_, self.subsampling_)
        steps = sizing.auto_steps(len(lengths), len(self.classes_), batch_size)
        self._train_network(
            Segmentation(plan_distortion(sample, self.augment), len(self.classes_)),
            train,
            valid,
            sample,
            new_head=new_head,
            batch_size=batch_size,
            # Beside the quick model, the second half of the steps gains nothing.
            auto_steps=steps // 2 if self.blend_ else steps,
        )

    def _map_logits(self, cases: Cases, use: Callable[[int, slice, np.ndarray], None]) -> None:
        module = self._predictor()[0]
        quick, held = np.zeros((len(self.classes_), 0)), (-1, 0)
        for index, start, logits in predict_pieces(
            module, cases.data, self._scaling_, self.window_
        ):
            stop = start + len(logits)
            if self._quick_ and self.blend_:
                # The quick model reads long windows, so it runs over many pieces at once.
                if index != held[0] or stop > held[1] + quick.shape[1]:
                    end = min(max(stop, start + SMALL_BLOCK // 4), cases.lengths[index])
                    quick = outputs_between(self._quick_, cases[index], start, end)
                    held = index, start
                of_piece = quick[:, start - held[1] : stop - held[1]].T
                logits = (1 - self.blend_) * logits + self.blend_ * of_piece
            use(index, slice(start, stop), logits.T)

    def _build_module(self) -> SegmentNetwork:
        return SegmentNetwork(**self._network_)
