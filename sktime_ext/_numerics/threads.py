"""The thread pool that runs serial kernels over blocks.

numba's own ``parallel=True`` is not safe under joblib's threads or after a fork.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()  # scanning the loaded libraries takes milliseconds


def count_threads(n_threads: int | None) -> int:
    """Return `n_threads`, or for None as many as the process's BLAS and OpenMP limits allow."""
    if n_threads is not None:
        return n_threads
    limits = [pool.num_threads for pool in _native_pools().lib_controllers]
    return min(filter(None, limits), default=os.cpu_count() or 1)


def map_blocks(
    function: Callable[[Block], Result], blocks: Sequence[Block], n_threads: int | None
) -> list[Result]:
    """Return ``[function(block) for block in blocks]``, computed on several threads.

    The pool ends with the call, so that none is inherited by a forked child.
    """
    n_workers = min(count_threads(n_threads), len(blocks)) if len(blocks) > 1 else 1
    if n_workers == 1:
        return [function(block) for block in blocks]
    with ThreadPoolExecutor(n_workers) as pool:
        return list(pool.map(function, blocks))
