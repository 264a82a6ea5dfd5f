"""The batches that a Conformer is fed, and the cases that it holds out."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._inputs.series.cases import Series
from ..._training.batches import Items, split_validation
from ..._training.task import Batch
from ...nn.packing import Lengths
from ..hippo.dependence import Dependence
from .scaling import Scaling, scale_cases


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


@dataclass(frozen=True)
class CaseItems(Items):
    """Cases that are held out together with all those that they depend on."""

    dependence: Dependence = field(kw_only=True)

    def split(self, fraction: float, rng: np.random.Generator) -> tuple[Self, Self | None]:
        distinct, copy_of, folds, _ = self.dependence
        strata = np.zeros(len(copy_of)) if self.strata is None else self.strata
        is_held, is_near = np.zeros((2, len(distinct)), bool)
        for index in rng.permutation(len(folds))[: max(1, round(fraction * len(folds)))]:
            is_held[folds[index].judged] = is_near[folds[index].near] = True
        is_alone = np.ones(len(distinct), bool)
        for fold in folds:
            is_alone[fold.judged] = False
        if len(alone := np.flatnonzero(is_alone)):
            is_held[alone[split_validation(strata[distinct[alone]], fraction, rng)[1]]] = True
        is_trained = ~(is_held | is_near)[copy_of]
        is_trained |= ~np.isin(strata, strata[is_trained])  # no class goes missing
        valid = np.flatnonzero(is_held[copy_of] & ~is_trained)
        train = replace(self, indices=np.flatnonzero(is_trained))
        return train, replace(self, indices=valid) if len(valid) else None


def network_inputs(cases: Series, scaling: Scaling, dtype: str = "f4") -> dict[str, Any]:
    """Return the arguments of the network's `forward`."""
    lengths = Lengths(case.shape[1] for case in cases)
    return scale_cases(cases, scaling, dtype)._asdict() | {"lengths": lengths}
