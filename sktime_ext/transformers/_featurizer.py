"""What the series featurizers share."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator


def refuse_frame_output(transformer: Estimator) -> None:
    """Raise if ``set_output`` asks for a DataFrame, which cannot hold series."""
    # The attribute that `set_output` writes is the only record of it that survives `clone`.
    local = getattr(transformer, "_sklearn_output_config", {})
    container = local.get("transform", get_config()["transform_output"])
    if container != "default":
        raise ValueError(
            f"{type(transformer).__name__} returns sequences here, which a {container} DataFrame "
            'cannot hold. Call set_output(transform="default") on this step.'
        )


def check_input_features(transformer: Estimator, input_features: Any) -> None:
    """Check the argument of ``get_feature_names_out`` against what `fit` saw."""
    check_is_fitted(transformer)
    if input_features is None:
        return
    names = getattr(transformer, "feature_names_in_", input_features)
    if not np.array_equal(input_features, names):
        raise ValueError("input_features is not equal to feature_names_in_")
    n_features = getattr(transformer, "n_features_in_", len(input_features))
    if len(input_features) != n_features:
        raise ValueError(
            f"input_features should have length equal to number of features ({n_features}), "
            f"got {len(input_features)}"
        )


def channel_names(transformer: Estimator, input_features: Any) -> list[str]:
    """Return the names of the input channels: the user's, or else ch0, ch1 and so on."""
    check_input_features(transformer, input_features)
    n_channels = transformer.n_channels_in_
    names = getattr(transformer, "channel_names_in_", None)
    # The input features of a 2D table are its time points, not its channels.
    if input_features is not None and not hasattr(transformer, "n_features_in_"):
        if len(input_features) != n_channels:
            raise ValueError(
                f"input_features should have length equal to number of channels ({n_channels}), "
                f"got {len(input_features)}"
            )
        if names is not None and set(map(str, input_features)) != set(names):
            raise ValueError("input_features is not equal to channel_names_in_")
        if names is None and all(isinstance(name, str) for name in input_features):
            names = input_features
    return [f"ch{c}" for c in range(n_channels)] if names is None else list(map(str, names))


class SeriesFeaturizer(TransformerMixin, Estimator):
    """A transformer of whole series, into a table or into sequences."""

    def _expected_input(self) -> tuple[list[str] | None, dict[str, Any] | None]:
        """Return the channel names and the levels that `fit` saw, for a stream to check."""
        names = getattr(self, "channel_names_in_", None)
        return None if names is None else names.tolist(), getattr(self, "_levels_", None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
