"""Uniform numbers for simulation, as functions of the sequence, the future and the step.

Nothing is drawn from a running generator, so a sequence's futures do not depend on which other
sequences are simulated with it, or in what order.
"""

import hashlib
from collections import Counter

import numpy as np

from ...events import EventSequence
from .steps import Steps

_PER_STEP = 3  # numbers: for the wait, the type and the vertex


class Draws:
    """Latin hypercube samples: at each step, a sequence's futures spread evenly over [0, 1).

    Each future is an exact draw, and an average over them has less noise than over independent
    ones. `seeds` has one uint64 per sequence.
    """

    def __init__(self, seeds: np.ndarray, n_samples: int) -> None:
        self.seeds, self.n_samples = seeds, n_samples
        # Multiplying by any of these, modulo n_samples, shuffles the futures.
        candidates = np.arange(1, min(n_samples, 2**20) + 1)
        self._multipliers = candidates[np.gcd(candidates, n_samples) == 1]

    def uniforms(self, sequence: np.ndarray, sample: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return (n, 3) numbers in [0, 1), for the `step`-th event of each of n futures."""
        bits = _mix(self.seeds[sequence, None], step[:, None] * _PER_STEP + np.arange(_PER_STEP))
        multiplier = self._multipliers[(bits >> 32) % len(self._multipliers)]
        shift = (bits & 0xFFFFFFFF).astype(np.int64)
        stratum = (sample[:, None] * multiplier + shift) % self.n_samples
        within = (_mix(bits, sample[:, None]) >> 12) * 2.0**-52
        return np.minimum((stratum + within) / self.n_samples, 1 - 2.0**-53)


def seeds_by_history(steps: Steps, unit: float, seed: int) -> np.ndarray:
    """Return seeds for averages. They are the same in any unit of time and from any origin."""
    last = steps.last
    age = steps.elapsed[last] - steps.elapsed[last - steps.position[last]]
    seeds = np.full(len(last), seed, np.uint64)
    for duration in (age, steps.known_silence(last)):
        seeds = _mix(seeds, np.round(1000 * np.log1p(duration / unit)))
    return _mix(_mix(seeds, steps.position[last]), steps.types[last])


def seeds_by_identity(sequences: list[EventSequence], seed: int) -> np.ndarray:
    """Return seeds for samples. Copies of one sequence get different futures."""
    seeds, n_seen = [], Counter[bytes]()
    for sequence in sequences:
        types = None if sequence.types is None else sequence.types[-8:].tolist()
        bounds = [float(bound) for bound in sequence.window]
        identity = seed, str(sequence.name), sequence.origin, len(sequence), bounds, types
        key = repr(identity).encode() + sequence.elapsed[-8:].tobytes()
        n_seen[key] += 1
        seeds.append(hashlib.blake2b(b"%d " % n_seen[key] + key, digest_size=8).digest())
    return np.frombuffer(b"".join(seeds), "<u8")


def _mix(bits: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Hash whole `values` into 64 `bits`, with the output function of SplitMix64."""
    z = bits + (values.astype(np.int64).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)
