"""Two kinds of embedding in one basis, learned from pairs."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._base import (
    Estimator,
    check_choice,
    check_count,
    check_output_size,
    draw_seed,
    report_outliers,
)
from .._inputs.arrays import is_tensor, result_dtype
from .._inputs.frames import column_labels, is_frame, list_items
from .._inputs.rows import read_rows
from .._inputs.weights import read_weights
from .._numerics.alignment import closed_form
from .._numerics.alignment.closed_form import Map, Maps
from .._numerics.alignment.retrieval import Pairs, top_1, unit_rows
from .._numerics.cleaning.outliers import find_outlying_rows
from .._numerics.whitening.row_blocks import affine
from .._training.batches import Items
from .._training.callbacks import without_state
from .._training.devices import choose_device
from .._training.fit import Settings, fit_module
from ._contrastive import ContrastiveTask, TwoTowers, WhitenedPairs

MAX_BATCH_SIZE = 16_384  # a step holds several matrices of its square
# Pairs. Each is compared with all the others, so this many give a precise loss.
_HELD_OUT = 500
_N_FOLDS = 5
_FEWEST_TO_CHOOSE = 25  # distinct pairs
_FEWEST_TO_REFINE = 500
_AUTO_STEPS, _MOST_AUTO_EPOCHS = 300, 25
_PEAK_LR = 0.15
_AMPLE_PAIRS = 25  # per column; fewer are overfitted at the peak rate
_SOLVED = 1e-3  # a held-out loss that leaves nothing to gain


class ContrastiveAligner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Map two kinds of embedding into one space, where partners have a high cosine.

    Both maps are affine. They start from a closed form, and are refined with a contrastive loss as
    far as held-out pairs gain. Rows come out with unit length.

    Parameters
    ----------
    n_components : int or None, default=None
        The width of the shared space. None takes the narrower side's.
    shrinkage : float or "auto", default="auto"
        The share in [0, 1] by which each side's covariance is shrunk toward a multiple of the
        identity before whitening. "auto" chooses it on held-out pairs.
    temperature : float or "auto", default="auto"
        What cosines are divided by in the loss. "auto" chooses it on held-out pairs.
    max_epochs : int or "auto", default="auto"
        Passes of the refinement over the pairs; 0 keeps the closed form. "auto" takes about 300
        steps, in 1 to 25 passes.
    batch_size : int, default=512
        Pairs per step. The other pairs of a batch are each pair's wrong answers.
    lr : float or "auto", default="auto"
        The peak learning rate, relative to the size of the maps' entries. "auto" is 0.15, and less
        below 25 pairs per column.
    callbacks : list, default=None
        skorch callbacks for the refinement.
    device : str or torch.device, default="auto"
        Where to refine. "auto" takes CUDA if there is one. All else runs on the CPU.
    random_state : int or RandomState, default=None
        Seeds the held-out pairs and the batches.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" does on a terminal and in a notebook.
    ignore_outliers : bool, default=True
        Whether to leave out, with a warning, the few pairs with a row that is far from all others.

    Attributes
    ----------
    x_mean_, y_mean_ : ndarray of shape (n_features,) and (n_y_features,)
        The means of the two sides.
    x_weights_, y_weights_ : ndarray of shape (n_features, n_components) and (n_y_features, ...)
        `transform` gives ``(X - x_mean_) @ x_weights_ + x_bias_``, scaled to unit length.
    x_bias_, y_bias_ : ndarray of shape (n_components,)
        Added after the weights.
    shrinkage_ : float
        The shrinkage used.
    refinement_ : float
        How far the maps lie from the closed form (0) toward the trained ones (1).
    history_ : list of dict
        Each pass's training and held-out loss, if a refinement was tried.
    ignored_ : ndarray of int
        The pairs left out as outliers.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of X, if it had names that are all strings.

    See Also
    --------
    ZCAWhitener : Makes cosines meaningful within one space.
    sklearn.cross_decomposition.CCA : Canonical correlation analysis.

    Notes
    -----
    With whitening matrices :math:`A` and :math:`B` and the SVD
    :math:`A^T \\Sigma_{xy} B = U S V^T`, the closed form is :math:`A U S^p` and :math:`B V S^p`.
    From 16 components up, the weakest is replaced by a constant, so that rows of like length have
    a higher cosine. Held-out pairs decide that and the power :math:`p`. The refinement minimises
    the symmetric cross-entropy of each row picking its partner from a batch (Radford et al. 2021).

    Examples
    --------
    >>> import numpy as np
    >>> from sktime_ext import ContrastiveAligner
    >>> rng = np.random.default_rng(0)
    >>> meanings = rng.normal(size=(400, 16))
    >>> old, new = meanings @ rng.normal(size=(16, 24)), meanings @ rng.normal(size=(16, 32))
    >>> aligner = ContrastiveAligner(random_state=0).fit(old[:300], new[:300])
    >>> aligner.score(old[300:], new[300:])
    1.0
    >>> aligner.transform_y(new).shape
    (400, 24)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: float | str = "auto",
        temperature: float | str = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = 512,
        lr: float | str = "auto",
        callbacks: list[Any] | None = None,
        device: Any = "auto",
        random_state: Any = None,
        verbose: bool | int | str = "auto",
        ignore_outliers: bool = True,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.temperature = temperature
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.lr = lr
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self.ignore_outliers = ignore_outliers

    def fit(self, X: Any, y: Any) -> Self:
        """Learn both maps from pairs.

        Parameters
        ----------
        X : array-like of shape (n_pairs, n_features)
            Embeddings of one kind.
        y : array-like of shape (n_pairs, n_y_features)
            Their partners. A row may repeat on either side, as an image with several captions does.

        Returns
        -------
        self : object
            The fitted aligner.
        """
        with self._fitting():
            self._check_parameters()
            pairs = self._read_pairs(X, y, reset=True)
            widths = pairs.X.shape[1], pairs.Y.shape[1]
            width = self.n_components or min(widths)
            if width > min(widths):
                raise ValueError(
                    f"n_components={width}, but the narrower side has {min(widths)} feature(s)."
                )
            maps, anchor = self._fit_maps(pairs, int(width))
            self.x_mean_, self.x_weights_, self.x_bias_ = _multiplied_out(maps[0], anchor, width)
            self.y_mean_, self.y_weights_, self.y_bias_ = _multiplied_out(maps[1], anchor, width)
        return self

    def transform(self, X: Any, y: Any = None) -> Any:
        """Map X, and y if it is given, into the shared space.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Embeddings of the first kind.
        y : array-like of shape (n_other_samples, n_y_features), default=None
            Embeddings of the second kind. They need not be X's partners.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_components), or a tuple of two such
            Rows of unit length: float32 for float32 input, and otherwise float64.
        """
        check_is_fitted(self)
        Z = _project(self._read_x(X, reset=False), self.x_mean_, self.x_weights_, self.x_bias_)
        return Z if y is None else (Z, self.transform_y(y))

    def transform_y(self, Y: Any) -> np.ndarray:
        """Map Y alone into the shared space.

        Parameters
        ----------
        Y : array-like of shape (n_samples, n_y_features)
            Embeddings of the second kind.

        Returns
        -------
        Z : ndarray of shape (n_samples, n_components)
            Rows of unit length: float32 for float32 input, and otherwise float64.
        """
        check_is_fitted(self)
        return _project(self._read_y(Y, reset=False), self.y_mean_, self.y_weights_, self.y_bias_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows of X whose nearest row of y is their partner.

        Parameters
        ----------
        X : array-like of shape (n_pairs, n_features)
            The queries.
        y : array-like of shape (n_pairs, n_y_features)
            Their partners. Where rows repeat, any partner of an equal query counts.
        sample_weight : array-like of shape (n_pairs,), default=None
            Weights of the queries.

        Returns
        -------
        score : float
            Top-1 retrieval, from 0 to 1. It falls as the number of candidates grows.
        """
        check_is_fitted(self)
        pairs = self._read_pairs(X, y, reset=False)
        queries = _project(pairs.X, self.x_mean_, self.x_weights_, self.x_bias_)
        candidates = _project(pairs.Y, self.y_mean_, self.y_weights_, self.y_bias_)
        pairs = pairs._replace(X=queries, Y=candidates.astype(queries.dtype, copy=False))
        return top_1(pairs, read_weights(sample_weight, len(queries)))

    @property
    def _n_features_out(self) -> int:
        return self.x_weights_.shape[1]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"callbacks": without_state(self.callbacks)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_parameters(self) -> None:
        check_count(self.n_components, "n_components", or_=(None,))
        check_count(self.batch_size, "batch_size", at_most=MAX_BATCH_SIZE)
        if self.max_epochs != 0:
            check_count(self.max_epochs, "max_epochs", or_=("auto",))
        if self.shrinkage != "auto":
            check_scalar(self.shrinkage, "shrinkage", Real, min_val=0, max_val=1)
        for name in ("temperature", "lr"):
            if (value := getattr(self, name)) != "auto":
                check_scalar(value, name, Real, min_val=0, include_boundaries="neither")
        if isinstance(self.verbose, str):
            check_choice(self.verbose, "verbose", ["auto", True, False])
        choose_device(self.device)

    def _read_x(self, X: Any, *, reset: bool) -> np.ndarray:
        rows = read_rows(self, X, reset=reset)
        assert_all_finite(rows, input_name="X")
        return rows

    def _read_y(self, Y: Any, *, reset: bool) -> np.ndarray:
        labels = column_labels(Y) if is_frame(Y) else None
        names = labels if labels and all(isinstance(name, str) for name in labels) else None
        if labels is None and not is_tensor(Y) and not list_items(Y) and np.asarray(Y).ndim == 1:
            Y = np.asarray(Y)[:, None]  # one column, as scikit-learn takes a 1D y
        rows = read_rows(None, Y, reset=False)
        assert_all_finite(rows, input_name="Y")
        if reset:
            self._y_names_ = names
        elif rows.shape[1] != len(self.y_mean_):
            raise ValueError(
                f"Y has {rows.shape[1]} features, but the aligner was fitted on a Y with "
                f"{len(self.y_mean_)} (and an X with {len(self.x_mean_)})."
            )
        elif names and self._y_names_ and names != self._y_names_:
            raise ValueError("The columns of Y must have the names, and the order, seen in fit.")
        return rows

    def _read_pairs(self, X: Any, Y: Any, *, reset: bool) -> Pairs:
        if Y is None:
            raise ValueError(
                "ContrastiveAligner requires y to be passed, but the target y is None."
            )
        X, Y = self._read_x(X, reset=reset), self._read_y(Y, reset=reset)
        if len(X) != len(Y):
            raise ValueError(
                f"X has {len(X)} rows and Y has {len(Y)}: inconsistent numbers of samples. Row i "
                "of X must be the partner of row i of Y."
            )
        return Pairs.of(X, Y)

    def _fit_maps(self, pairs: Pairs, width: int) -> tuple[Maps, float]:
        """Choose the settings on held-out pairs, and return the maps and their anchor."""
        usable = np.ones(len(pairs.X), bool)
        if self.ignore_outliers:
            usable = ~(find_outlying_rows(pairs.X) | find_outlying_rows(pairs.Y))
        self.ignored_ = report_outliers(~usable, "X or y", "row {}".format)
        if usable.sum() < 2:
            raise ValueError("Aligning needs at least 2 pairs; got 1 sample.")
        for name, ids in (("X", pairs.x_ids), ("Y", pairs.y_ids)):
            if np.ptp(ids[usable]) == 0:
                raise ValueError(f"All rows of {name} are equal, so there is nothing to align.")
        seed = draw_seed(self.random_state)
        masks = _held_out_masks(pairs.groups(), usable, np.random.default_rng(seed))
        folds = [(closed_form.summarise(pairs, usable & ~mask), pairs.take(mask)) for mask in masks]
        columns_per_pair = (pairs.X.shape[1] + pairs.Y.shape[1]) / 2 / usable.sum()
        fixed = None if self.shrinkage == "auto" else float(self.shrinkage)
        choice = closed_form.choose(folds, columns_per_pair, width, fixed)
        temperature = choice.temperature if self.temperature == "auto" else float(self.temperature)
        self.shrinkage_, self.refinement_ = choice.shrinkage, 0.0
        self.history_: list[dict[str, Any]] = []

        if self.max_epochs != 0 and folds and usable.sum() >= _FEWEST_TO_REFINE:
            (summary, held_out), valid = folds[0], masks[0]
            start = choice.maps(summary, width)
            if closed_form.held_out_losses(start, held_out).min() > _SOLVED:
                end, self.history_ = self._refine(
                    start, pairs, usable & ~valid, valid, temperature, seed
                )
                self.refinement_ = closed_form.best_share(start, end, choice.anchor, held_out)
                # Training again on all pairs doubles the time, and gains little if few were held
                # out.
                if self.refinement_ and valid.sum() <= 0.1 * usable.sum():
                    return closed_form.part_way(start, end, self.refinement_), choice.anchor
        start = choice.maps(closed_form.summarise(pairs, usable), width)
        if not self.refinement_:
            return start, choice.anchor
        end, _ = self._refine(start, pairs, usable, None, temperature, seed)
        return closed_form.part_way(start, end, self.refinement_), choice.anchor

    def _refine(
        self,
        start: Maps,
        pairs: Pairs,
        train: np.ndarray,
        valid: np.ndarray | None,
        temperature: float,
        seed: int,
    ) -> tuple[Maps, list[dict[str, Any]]]:
        """Return the trained maps and the history. `train` and `valid` are masks of the pairs."""
        data = WhitenedPairs(pairs._replace(X=start[0].whiten(pairs.X), Y=start[1].whiten(pairs.Y)))
        n_pairs, rank = int(train.sum()), max(len(each.rotation) for each in start)
        auto_epochs = round(_AUTO_STEPS / -(-n_pairs // self.batch_size))
        auto_epochs = min(max(auto_epochs, 1), _MOST_AUTO_EPOCHS)
        auto_lr = _PEAK_LR * min(1, n_pairs / rank / _AMPLE_PAIRS)
        settings = Settings(
            lr=auto_lr if self.lr == "auto" else float(self.lr),
            batch_size=int(self.batch_size),
            max_epochs=auto_epochs if self.max_epochs == "auto" else self.max_epochs,
            callbacks=self.callbacks if valid is not None else None,
            device=self.device,
            precision="float32",
            random_state=seed,
            verbose=self.verbose,
            name=type(self).__name__,
        )
        towers, history = fit_module(
            lambda _: TwoTowers(*start),
            ContrastiveTask(temperature),
            Items(data, indices=np.flatnonzero(train)),
            None if valid is None else Items(data, indices=np.flatnonzero(valid)),
            settings,
        )
        assert isinstance(towers, TwoTowers)
        return (towers.x.applied_to(start[0]), towers.y.applied_to(start[1])), history


def _held_out_masks(
    groups: np.ndarray, usable: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return disjoint masks of whole groups, which together hold out about `_HELD_OUT` pairs."""
    n_groups, n_pairs = int(groups.max()) + 1, int(usable.sum())
    if n_groups < _FEWEST_TO_CHOOSE:
        return []
    share = min(1 / _N_FOLDS, _HELD_OUT / n_pairs)
    fold_of = rng.permutation(n_groups)[groups] // max(1, int(share * n_groups))
    n_folds = min(_N_FOLDS, round(_HELD_OUT / (share * n_pairs)))
    masks = [usable & (fold_of == fold) for fold in range(n_folds)]
    return [mask for mask in masks if 1 < mask.sum() <= min(n_pairs / 2, 8 * _HELD_OUT)]


def _multiplied_out(
    fitted: Map, anchor: float, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the weights and the bias, with zeros for components beyond the rank."""
    fitted = fitted.anchored(anchor)
    missing = width - len(fitted.bias)
    weights = np.pad(fitted.whitening @ fitted.rotation, [(0, 0), (0, missing)])
    return fitted.mean, weights, np.pad(fitted.bias, (0, missing))


def _project(X: np.ndarray, mean: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    dtype = result_dtype(X.dtype)
    check_output_size(len(X) * len(bias) * dtype.itemsize, "Transform fewer rows at a time.")
    Z = affine(X, weights, mean, dtype, None)
    Z += bias.astype(dtype)
    return unit_rows(Z)
