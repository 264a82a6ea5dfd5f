"""The filter bank fitted on `Cases`, and run over them in blocks on several threads."""

from collections.abc import Callable

import numpy as np

from .._inputs.series.cases import Cases
from .._inputs.series.packed import group_cases, pack
from .._numerics.filter_bank.bank import Bank, apply_bank, count_columns, fit_bank
from .._numerics.threads import map_blocks

MAX_FEATURES = 10**6

# "auto" takes this many features, unless the cases are many. Then a ridge model costs the square
# of the number of features, and their table must fit in memory (1 GB in float32).
_FEATURES = 14_000
_MANY_CASES = 4096
_FEWEST_FEATURES = 1024
_MOST_TABLE_VALUES = 250_000_000
# The bank is fitted on a random sample of at most this many cases; fewer if they are long.
_SAMPLE_CASES = 1024
_FEWEST_SAMPLE_CASES = 16
_SAMPLE_VALUES = 2**23
# The samples, or features, of one block of cases. Blocks this small keep all threads busy on a
# small data set.
_BLOCK_VALUES = 2**15
_FEATURES_PER_VALUE = 32


def count_features(n_features: int | str, n_cases: int) -> int:
    """Resolve the ``n_features`` parameter."""
    if n_features != "auto":
        return int(n_features)
    # The count falls smoothly to `_MANY_CASES`, so that one more case never changes the model much.
    falling = max(_MANY_CASES**3 // n_cases**2, _MANY_CASES)
    return max(_FEWEST_FEATURES, min(_FEATURES, falling, _MOST_TABLE_VALUES // n_cases))


def sample_cases(n_cases: int, values_per_case: float, seed: int) -> np.ndarray:
    """Return the indices of the cases that the bank is fitted on, in random order."""
    size = np.clip(_SAMPLE_VALUES // values_per_case, _FEWEST_SAMPLE_CASES, _SAMPLE_CASES)
    return np.random.default_rng([seed, 0]).permutation(n_cases)[: int(size)]


def fit_on_sample(sample: Cases, n_features: int, seed: int) -> Bank:
    """Return a bank fitted on all of `sample`, whose order must be random."""
    values, bounds = pack(sample, slice(None))
    return fit_bank(values, bounds, n_features, np.random.default_rng([seed, 1]))


def fit_features(cases: Cases, n_features: int | str, seed: int) -> Bank:
    """Return a bank fitted on a sample of `cases`."""
    chosen = sample_cases(len(cases), cases.n_channels * cases.lengths.mean(), seed)
    return fit_on_sample(cases.take(chosen), count_features(n_features, len(cases)), seed)


def map_features(
    bank: Bank,
    cases: Cases,
    use: Callable[[slice, dict[str, np.ndarray]], None],
    n_threads: int | None,
    *,
    for_models: bool = False,
) -> None:
    """Call ``use(rows, tables)`` for each block of cases, from any thread and in any order."""

    def run(rows: slice) -> None:
        use(rows, apply_bank(bank, *pack(cases, rows), for_models))

    sizes = cases.lengths * cases.n_channels + count_columns(bank) // _FEATURES_PER_VALUE
    map_blocks(run, group_cases(sizes, _BLOCK_VALUES), n_threads)
