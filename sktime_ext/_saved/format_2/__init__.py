"""The upgrade from format 2 to format 3."""

from collections.abc import Callable
from typing import Any

from .conformer import upgrade_backbone, upgrade_blend, upgrade_segmenter
from .events import upgrade_hawkes, upgrade_sequence
from .outliers import add_ignored, upgrade_time_encoder
from .quick import upgrade_filter_bank, upgrade_quick_estimator

STEPS: dict[str, list[Callable[[dict[str, Any]], None]]] = {
    "BochnerTimeEncoder": [add_ignored, upgrade_time_encoder],
    "ConformerClassifier": [upgrade_backbone, upgrade_blend],
    "ConformerRegressor": [add_ignored, upgrade_backbone, upgrade_blend],
    "ConformerSegmenter": [upgrade_backbone, upgrade_segmenter],
    "ContrastiveAligner": [add_ignored],
    "EventSequence": [upgrade_sequence],
    "HiPPOClassifier": [upgrade_quick_estimator],
    "HiPPOFilterBank": [upgrade_filter_bank],
    "HiPPORegressor": [add_ignored, upgrade_quick_estimator],
    "TransformerHawkesRegressor": [add_ignored, upgrade_hawkes],
    "ZCAWhitener": [add_ignored],
}
