"""The batches that a Conformer is fed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._training.task import Batch
from ...nn.packing import Lengths
from .scaling import Scaling, Series, scale_cases


@dataclass(frozen=True)
class SeriesData:
    """Cases with their targets, scaled and padded a batch at a time."""

    cases: Series
    scaling: Scaling
    targets: dict[str, np.ndarray]  # with one row per case

    def __len__(self) -> int:
        return len(self.cases)

    def batch(self, indices: np.ndarray) -> Batch:
        inputs = network_inputs([self.cases[i] for i in indices], self.scaling)
        targets = {name: column[indices] for name, column in self.targets.items()}
        return Batch(inputs, targets, len(indices))


def network_inputs(cases: Series, scaling: Scaling, dtype: str = "f4") -> dict[str, Any]:
    """Return the arguments of the network's `forward`."""
    lengths = Lengths(case.shape[1] for case in cases)
    return scale_cases(cases, scaling, dtype)._asdict() | {"lengths": lengths}
