"""What all three Conformer estimators share: the backbone's parameters, and its training."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import Callback
from torch import nn

from ..._base import check_choice, check_count
from ..._inputs.series.cases import Cases
from ..._inputs.series.collections import read_series
from ..._training.batch_norm import FreezeBatchNorm
from ..._training.batches import Items
from ..._training.devices import build_seeded
from ..._training.estimator import NeuralEstimator
from ..._training.schedule import FollowGradientSize
from ..._training.task import Task
from ...nn.subsampling import plan_stages
from .scaling import Scaling
from .survey import Sample, step_sizes

MAX_FRAMES = 4096
_AVERAGED_SHARE = 0.1  # of the steps; the rate is small by then, so the mean lags little


class BaseConformer(NeuralEstimator):
    """A Conformer estimator, short of its head and the meaning of its targets."""

    kernel_size: int
    subsampling: int | str
    augment: bool | str
    blend: float | str
    n_threads: int | None
    subsampling_: int
    blend_: float
    _n_cases_: int  # or windows, in all fits since the last layer was new
    _scaling_: Scaling
    _network_: dict[str, Any]  # the arguments of the module

    def _check_parameters(self) -> None:
        self._check_shared_parameters()
        check_count(self.kernel_size, "kernel_size", at_most=MAX_FRAMES)
        check_count(self.subsampling, "subsampling", at_most=2**20, or_=["auto"])
        check_choice(self.augment, "augment", ["auto", True, False])
        check_count(self.n_threads, "n_threads", or_=[None])
        if isinstance(self.blend, str):
            check_choice(self.blend, "blend", ["auto"])
        elif not 0 <= check_scalar(self.blend, "blend", Real) <= 1:
            raise ValueError(f"blend must be 'auto' or from 0 to 1; got {self.blend!r}.")

    def _read_fitted(self, X: Any) -> Cases:
        check_is_fitted(self)
        return read_series(self, X, reset=False, allow_nan=True)

    def _set_network(self, n_outputs: int, *head_parameters: str) -> None:
        """Record the network's shape. It follows from the parameters and from `_scaling_`."""
        names = "d_model", "n_layers", "n_heads", "kernel_size", "dropout", *head_parameters
        shape = {name: np.asarray(getattr(self, name)).item() for name in names}
        if self._warm:
            changed = [name for name in shape if shape[name] != self._network_[name]]
            changed += ["subsampling"] * (self.subsampling not in ("auto", self.subsampling_))
            if changed:
                raise ValueError(
                    f"warm_start keeps the fitted network, so {', '.join(changed)} cannot change."
                )
            self._network_ = self._network_ | {"n_outputs": n_outputs}
            return
        scaling = self._scaling_
        n_channels, n_gaps = len(scaling["bound"]), len(scaling["gap_channels"])
        n_values = n_channels * (1 if scaling["curve"] is None else 2)
        self._network_ = shape | {
            "n_values": n_values,
            "n_gaps": n_gaps,
            "n_statistics": 2 * n_channels if scaling["ranges"] else 0,
            "front_end": plan_stages(2 * n_values + n_gaps + 1, self.subsampling_),
            "n_outputs": n_outputs,
        }

    def _train_network(
        self,
        task: Task,
        train: Items,
        valid: Items | None,
        sample: Sample,
        *,
        new_head: bool,
        extra_parts: Sequence[Callback] = (),
        **settings: Any,
    ) -> None:
        """Call `_train`, which also takes the `settings`."""
        warm, n_new = self._warm, len(train.data)
        n_earlier = 0 if new_head else self._n_cases_
        self._n_cases_ = n_earlier + n_new
        # Fewer new cases than earlier ones must not overwrite what those taught.
        are_few = n_new < n_earlier
        parts = [FreezeBatchNorm(from_start=are_few), *[FollowGradientSize()] * are_few]
        lr_share = (n_new / max(n_earlier, n_new)) ** 2

        def prepare(module: Any) -> None:
            if not warm:
                module.step_scale.copy_(step_sizes(sample))
            elif new_head:
                module.head = build_seeded(self._build_module, 0).head
            if new_head and task.n_classes is None:
                # A regressor starts from the mean, so that an early stop keeps no random function.
                for parameter in module.head.parameters():
                    nn.init.zeros_(parameter)

        self._train(
            task,
            train,
            valid,
            averaging=_AVERAGED_SHARE,
            lr_share=lr_share,
            prepare=prepare,
            extra_parts=[*parts, *extra_parts],
            **settings,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags
