"""The upgrade from format 2 to format 3."""

from collections.abc import Callable
from typing import Any

from .conformer import upgrade_backbone, upgrade_blend
from .quick import upgrade_filter_bank, upgrade_quick_estimator

STEPS: dict[str, list[Callable[[dict[str, Any]], None]]] = {
    "ConformerClassifier": [upgrade_backbone, upgrade_blend],
    "ConformerRegressor": [upgrade_backbone, upgrade_blend],
    "ConformerSegmenter": [upgrade_backbone],
    "HiPPOClassifier": [upgrade_quick_estimator],
    "HiPPOFilterBank": [upgrade_filter_bank],
    "HiPPORegressor": [upgrade_quick_estimator],
}
