"""The upgrade from format 1 to format 2."""

from collections.abc import Callable
from typing import Any

from .conformer import upgrade_conformer
from .events import upgrade_hawkes, upgrade_sequence
from .featurizers import (
    upgrade_hippo,
    upgrade_hippo_stream,
    upgrade_sliding_dft,
    upgrade_stft,
    upgrade_stft_stream,
)
from .tables import upgrade_time_encoder, upgrade_whitener
from .weights import name_layers

STEPS: dict[str, list[Callable[[dict[str, Any]], None]]] = {
    "BochnerTimeEncoder": [upgrade_time_encoder],
    "ConformerClassifier": [name_layers, upgrade_conformer],
    "ConformerRegressor": [name_layers, upgrade_conformer],
    "EventSequence": [upgrade_sequence],
    "HiPPOFeaturizer": [upgrade_hippo],
    "HiPPOStream": [upgrade_hippo_stream],
    "STFTFeaturizer": [upgrade_stft],
    "STFTStream": [upgrade_stft_stream],
    "SlidingDFT": [upgrade_sliding_dft],
    "TransformerHawkesRegressor": [name_layers, upgrade_hawkes],
    "ZCAWhitener": [upgrade_whitener],
}
NESTED = {"STFTFeaturizer"}
