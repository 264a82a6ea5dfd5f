"""Fit and transform on two Dask workers, with data several times their memory limit.

The data is simulated block by block on the workers, so "making the data" is in every time.
"""

from contextlib import contextmanager

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from harness import run, table, timed

from sktime_ext import BochnerTimeEncoder, HiPPOFeaturizer, STFTFeaturizer, ZCAWhitener

MEMORY_LIMIT = 10**9  # bytes for each of the two workers


@contextmanager
def two_workers():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def peak_resident_megabytes():
    """Return this process's peak, on Linux."""
    with open("/proc/self/status", encoding="ascii") as status:
        return (
            next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
        )


def larger_than_memory(data):
    rng = da.random.default_rng(0)
    rows = rng.random((4_000_000, 384), np.float32, chunks=(40_000, 384))
    series = rng.random((96_000, 1, 16_000), np.float32, chunks=(1000, 1, 16_000))
    times = da.arange(12_000_000, chunks=100_000).astype("M8[s]")
    with two_workers() as client:
        whitener = ZCAWhitener().fit(rows[:10_000])
        lazy = {
            "making the data": rows,
            "ZCAWhitener.transform": whitener.transform(rows),
            "STFTFeaturizer.transform": STFTFeaturizer()
            .fit(series[:50].compute())
            .transform(series),
            "HiPPOFeaturizer.transform": HiPPOFeaturizer()
            .fit(series[:50].compute())
            .transform(series),
            "BochnerTimeEncoder.transform": BochnerTimeEncoder()
            .fit(times[::100].compute())
            .transform(times),
        }

        def row(name, job):
            seconds = timed(job)[1]
            return name, seconds, max(client.run(peak_resident_megabytes).values())

        jobs = {name: result.sum().compute for name, result in lazy.items()}
        jobs["ZCAWhitener.fit"] = lambda: whitener.fit(rows)
        header = f"{rows.nbytes / 1e9:.1f} GB in or out", "s", "a worker's peak so far, MB"
        table(header, map(row, jobs, jobs.values()))
    # Independent uniform columns have variance 1/12.
    error = np.abs(whitener.whitening_ / 12**0.5 - np.eye(384)).max()
    print(f"\nLargest relative distance of whitening_ from the population's: {error:.1e}")


if __name__ == "__main__":
    run(__doc__, larger_than_memory)
