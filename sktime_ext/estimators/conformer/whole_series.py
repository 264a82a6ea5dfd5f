"""Fitting and prediction with one target per case, for the classifier and the regressor."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length

from ..._base import check_choice, check_count, draw_seed
from ..._inputs.series.cases import Cases
from ..._inputs.series.collections import read_series
from ..._inputs.weights import read_groups, read_weights
from ..._training.batches import Items
from ..._training.stopping import cautious_squared_error
from ...nn.pooling import POOLINGS
from ...transformers._filter_features import MAX_FEATURES
from ..hippo.dependence import Dependence, find_dependence
from ..hippo.quick_model import fit_quick, predict_quick
from . import blending, sizing
from .base import MAX_FRAMES, BaseConformer
from .blending import Blend
from .data import CaseItems, SeriesData
from .inference import apply_network, attention_weights
from .network import SeriesNetwork
from .scaling import auto_normalize, measure_scaling
from .survey import draw_sample, plan_distortion
from .tasks import Classification, Multilabel, Regression

_TASKS = {"classes": Classification, "labels": Multilabel, "numbers": Regression}
_N_TARGET_BINS = 8
_MOST_QUICK_MODELS = 8  # each warm start adds one, and each costs time at every prediction
_NOISY_PATIENCE = 0.5  # of the epochs; on few cases the validation loss stalls for longer


class Labelled(NamedTuple):
    """Cases with their targets: class indices, a boolean matrix, or standardized 2D numbers."""

    cases: Cases
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None = None

    @property
    def kind(self) -> Any:
        """The quick model's name for these targets."""
        return "classes" if self.y.ndim == 1 else "labels" if self.y.dtype == bool else "numbers"

    def subset(self, indices: np.ndarray) -> "Labelled":
        groups = None if self.groups is None else self.groups[indices]
        return Labelled(self.cases.take(indices), self.y[indices], self.weight[indices], groups)

    def counted(self) -> "Labelled":
        """Return the cases whose weight is not 0."""
        return self if self.weight.all() else self.subset(np.flatnonzero(self.weight))


class _Plan(NamedTuple):
    train: Items
    validation: Items | None
    held_out: blending.HeldOut | None  # the validation cases, or else those that join halfway


class WholeSeriesConformer(BaseConformer):
    """A network with a pooled head, blended with the quick model."""

    pooling: str
    normalize: str
    n_features: int | str
    _quick_: list[dict[str, Any]]  # the state of each quick model, and its number of cases
    _blend_weights_: dict[str, Any]

    def embed(self, X: Any) -> np.ndarray:
        """Return the network's pooled vector of each case, which its last layer reads.

        Parameters
        ----------
        X : array, DataFrame or list
            Series, in any of the containers that `fit` takes.

        Returns
        -------
        ndarray of shape (n_cases, n_features)
            `d_model` float32 values per case, or twice as many where pooling has two parts.
        """
        cases = self._read_fitted(X)
        return apply_network(self._predictor()[0], cases.data, self._scaling_, "embed")

    def attention(self, case: Any) -> np.ndarray:
        """Return the attention weights within one case.

        Parameters
        ----------
        case : array of shape (n_channels, n_timepoints) or (n_timepoints,)
            One series.

        Returns
        -------
        ndarray of shape (n_layers, n_heads, n_frames, n_frames)
            Each row is one frame's weights on all frames. A frame is `subsampling_` time points.
        """
        cases = self._read_fitted([case])
        return attention_weights(self._predictor()[0], cases[0], self._scaling_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.pooling, "pooling", POOLINGS)
        check_choice(self.normalize, "normalize", ["auto", "case", "global"])
        check_count(self.n_features, "n_features", at_most=MAX_FEATURES, or_=["auto"])

    def _read_training(self, X: Any, y: np.ndarray, sample_weight: Any, groups: Any) -> Labelled:
        """Check everything, and return the cases with the user's `y`."""
        self._check_parameters()
        cases = read_series(self, X, reset=not self._warm, allow_nan=True)
        check_consistent_length(cases.lengths, y)
        weight = read_weights(sample_weight, len(cases))
        weight = np.ones(len(cases)) if weight is None else weight
        return Labelled(cases, y, weight, read_groups(groups, len(cases)))

    def _read_validation(self, X_val: Any, y_val: np.ndarray) -> Labelled:
        cases = read_series(self, X_val, reset=False, allow_nan=True)
        if len(cases) != len(y_val):
            raise ValueError(f"X_val has {len(cases)} cases, but y_val has {len(y_val)}.")
        return Labelled(cases, y_val, np.ones(len(cases)))

    def _read_fitted(self, X: Any) -> Cases:
        cases = super()._read_fitted(X)
        _check_frames(cases, self.subsampling_)
        return cases

    def _fit(self, data: Labelled, valid: Labelled | None, n_outputs: int, new_head: bool) -> None:
        """Fit the quick model, then the network, and weigh them against each other."""
        self._set_up(data.cases, n_outputs)
        for part in filter(None, [data, valid]):
            _check_frames(part.cases, self.subsampling_)
        # Without a random_state a fit that resumes from a checkpoint must still find its cases.
        seed = 0 if self.random_state is None else draw_seed(self.random_state)
        left_out, dependence = self._fit_quick(data, n_outputs, new_head, seed)
        # Cases can be held out only if the network, or its last layer, is new.
        left_out = left_out if self.blend == "auto" and new_head else None
        train = CaseItems(
            self._batches(data), _strata(data), data.cases.lengths, dependence=dependence
        )
        plan = self._plan(data, train, valid, left_out, np.random.default_rng(seed))
        self._fit_network(data, plan, new_head)

        if not self._quick_:
            blend = Blend(1.0, 0.0)
        elif not isinstance(self.blend, str):
            blend = Blend(1 - float(self.blend), float(self.blend), gives_way=0.0)
        elif plan.held_out and plan.validation:
            blend = blending.weigh_models(self.module_, self._scaling_, plan.held_out)
        elif not new_head and self.blend_ > 0:
            blend = Blend(**self._blend_weights_)
        else:
            blend = Blend(*self.history_[-1].pop("blend_weights", ())).discounted(len(data.y))
        self._blend_weights_ = blend._asdict()
        self.blend_ = blend.quick / (blend.network + blend.quick)

    def _plan(
        self,
        data: Labelled,
        train: CaseItems,
        valid: Labelled | None,
        left_out: np.ndarray | None,
        rng: np.random.Generator,
    ) -> _Plan:
        """Decide which cases train, validate, and weigh the blend."""
        if valid is not None:
            held_out = None
            if self.blend == "auto" and self._quick_:
                outputs, _ = self._quick_outputs(valid.cases)
                held_out = blending.HeldOut(valid.cases.data, valid.y, valid.weight, outputs)
            return _Plan(train, Items(self._batches(valid), lengths=valid.cases.lengths), held_out)
        if self._stops_early:
            train, validation = train.split(self.validation_fraction, rng)
            return _Plan(train, validation, _held_out(data, left_out, validation))
        if left_out is None:
            return _Plan(train, None, None)
        share = min(blending.WITHHELD_SHARE, blending.MOST_WITHHELD / len(data.y))
        first_half, judged = train.split(share, rng)
        withheld = np.setdiff1d(np.arange(len(data.y)), np.asarray(first_half.indices))
        train = replace(train, withheld=withheld, join_at=blending.JOIN_AT)
        return _Plan(train, None, _held_out(data, left_out, judged))

    def _set_up(self, cases: Cases, n_outputs: int) -> None:
        """Fix the scaling, the frames and the network's shape, unless the fit goes on from them."""
        if not self._warm:
            auto = isinstance(self.subsampling, str)
            factor = sizing.auto_subsampling(cases.lengths) if auto else int(self.subsampling)
            self.subsampling_ = factor
            self.normalize_ = (
                auto_normalize(cases.data) if self.normalize == "auto" else str(self.normalize)
            )
            self._scaling_ = measure_scaling(cases.data, self.normalize_ == "case", True)
        elif self.normalize not in ("auto", self.normalize_):
            raise ValueError("warm_start keeps the fitted network, so normalize cannot change.")
        self._set_network(n_outputs, "pooling")

    def _fit_quick(
        self, data: Labelled, n_outputs: int, new_head: bool, seed: int
    ) -> tuple[np.ndarray | None, Dependence]:
        """Add a quick model to `_quick_`. Return its held-out outputs, and the cases' folds."""
        cases, y, weight, groups = data
        self._quick_ = [] if new_head or self.blend == 0 else self._quick_
        # A warm start on some of the classes keeps only the quick models that were fitted on all.
        if self.blend == 0 or (data.kind == "classes" and len(np.unique(y)) < n_outputs):
            strata = y if data.kind == "classes" else np.zeros(len(y), int)
            return None, find_dependence(cases, strata, groups, self.n_threads)
        settings = {name: getattr(self, name) for name in ("n_features", "n_threads", "verbose")}
        fit = fit_quick(cases, y, weight, data.kind, seed, groups=groups, **settings)
        models = [{"n_cases": len(y), "state": fit.state}, *self._quick_]
        self._quick_ = sorted(models, key=lambda model: -model["n_cases"])[:_MOST_QUICK_MODELS]
        return fit.held_out, fit.dependence

    def _batches(self, data: Labelled) -> SeriesData:
        y = data.y.astype(np.float32) if data.kind == "numbers" else data.y
        targets = {"y": y, "weight": (data.weight / data.weight.mean()).astype(np.float32)}
        return SeriesData(data.cases.data, self._scaling_, targets)

    def _fit_network(self, data: Labelled, plan: _Plan, new_head: bool) -> None:
        train, validation, held_out = plan
        cases, batch_size = data.cases, self.batch_size
        sample = draw_sample(train.data, cases.lengths, data.y)
        n_classes = None if data.kind == "numbers" else self._network_["n_outputs"]
        if isinstance(batch_size, str):
            batch_size = sizing.auto_batch_size(cases.lengths, cases.n_channels, self.subsampling_)
        stopping = {}
        # "auto" holds out validation cases for regression only.
        if self.early_stopping == "auto" and validation and validation.indices is not None:
            score = partial(cautious_squared_error, n_cases=len(validation.indices))
            stopping = {"epoch_score": score, "patience": _NOISY_PATIENCE}
        parts = []
        if held_out and not validation:
            parts.append(blending.WeighBeforeJoining(self._scaling_, held_out))
        # Augmentation changes a regression target, so it is off.
        augment = False if data.kind == "numbers" and self.augment == "auto" else self.augment
        self._train_network(
            _TASKS[data.kind](plan_distortion(sample, augment), n_classes),
            train,
            validation,
            sample,
            new_head=new_head,
            batch_size=batch_size,
            auto_steps=sizing.auto_steps(len(cases), n_classes, batch_size),
            extra_parts=parts,
            **stopping,
        )

    def _outputs(self, cases: Cases, *, double: bool = False) -> np.ndarray:
        """Return the blended logits or standardized targets."""
        blend, module = Blend(**self._blend_weights_), self._predictor()[0]
        network = quick = beyond = np.zeros((len(cases), self._network_["n_outputs"]))
        if blend.network:
            network = apply_network(module, cases.data, self._scaling_, double=double)
        if blend.quick:
            quick, beyond = self._quick_outputs(cases)
        return blend.join(network, quick, beyond)

    def _quick_outputs(self, cases: Cases) -> np.ndarray:
        """Return the mean of the quick models' two results, weighted by their training cases."""
        results = [predict_quick(each["state"], cases, self.n_threads) for each in self._quick_]
        return np.average(results, axis=0, weights=[each["n_cases"] for each in self._quick_])

    def _build_module(self) -> SeriesNetwork:
        return SeriesNetwork(**self._network_)


def _held_out(
    data: Labelled, left_out: np.ndarray | None, items: CaseItems | None
) -> blending.HeldOut | None:
    if left_out is None or items is None or items.indices is None:
        return None
    cases, y, weight, _ = data.subset(items.indices)
    evidence = weight / data.weight.mean() * items.dependence.worth
    return blending.HeldOut(cases.data, y, evidence, left_out[items.indices])


def _strata(data: Labelled) -> np.ndarray:
    """Return the classes, or equal bins of the target that depends most on the length."""
    if data.kind == "classes":
        return data.y
    lengths = data.cases.lengths
    target = data.y[:, abs((lengths - lengths.mean()) @ data.y).argmax()]
    return np.argsort(np.argsort(target, kind="stable")) * _N_TARGET_BINS // len(target)


def _check_frames(cases: Cases, subsampling: int) -> None:
    longest = cases.lengths.argmax()
    if cases.lengths[longest] > MAX_FRAMES * subsampling:
        raise ValueError(
            f"Case {longest} has {cases.lengths[longest]:,} time points, which at subsampling="
            f"{subsampling} is more than the {MAX_FRAMES:,} frames that attention takes. "
            "Fit with a larger subsampling, or cut the case into windows."
        )
