"""The real FFT of several frames at once, a frame in each SIMD lane.

Complex number k of a work array is its vectors 2k and 2k + 1. A real frame of even length n is
thus already n/2 complex numbers x[2j] + i x[2j + 1], whose FFT `_untangle` turns into the frame's.
A frame of odd length is given imaginary parts of 0.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..kernels import inner
from ..simd.lanes import full, load, store

# Above these sizes the work leaves the cache, or a butterfly's quadratic cost dominates.
MAX_SIZE = 2**14
_RADICES = (*range(3, 512, 2), 4, 2)


class Plan(NamedTuple):
    """The tables for one size. `order` is empty where `rfft` does not serve that size."""

    radices: np.ndarray  # one per pass; their product is the complex length
    order: np.ndarray  # where the passes leave each frequency
    roots: np.ndarray  # (n, 2), the real and imaginary parts of exp(-2 pi i k / n)


@lru_cache(maxsize=32)
def make_plan(n_fft: int, dtype: np.dtype) -> Plan:
    """Return the plan for frames of `n_fft` samples."""
    size = n_fft if n_fft % 2 else n_fft // 2
    radices, rest = [], size
    for radix in _RADICES:
        while rest > 1 and rest % radix == 0:
            radices.append(radix)
            rest //= radix
    if rest != 1 or n_fft > MAX_SIZE:
        return Plan(np.empty(0, np.intp), np.empty(0, np.intp), np.empty((0, 2), dtype))
    order = np.arange(size).reshape(radices).T.flatten()
    angles = -2 * np.pi * np.arange(n_fft) / n_fft
    roots = np.column_stack([np.cos(angles), np.sin(angles)]).astype(dtype)
    return Plan(np.array(radices, np.intp), order, roots)


@inner()
def rfft(work: np.ndarray, out: np.ndarray, plan: Plan) -> None:
    """Write the n/2 + 1 bins of the frames in `work` to `out`. `work` is overwritten."""
    size = len(plan.order)
    is_odd = size == len(plan.roots)
    if is_odd:
        for j in range(size - 1, -1, -1):
            _put(work, j, load(work, j), full(work, 0))
    span, step = size, 1 if is_odd else 2
    for radix in plan.radices:  # decimation in frequency, in place
        gap = span // radix
        if radix == 4:
            _pass_4(work, size, gap, plan.roots, step)
        elif radix == 2:
            _last_pass_2(work, size)
        else:
            _pass_odd(work, size, gap, plan.roots, step, radix, out)
        span, step = gap, step * radix
    if is_odd:
        for k in range(size // 2 + 1):
            _put(out, k, *_get(work, plan.order[k]))
    else:
        _untangle(work, out, plan.order, plan.roots)


@inner(forceinline=True)
def _get(work: np.ndarray, k: int) -> Any:
    return load(work, 2 * k), load(work, 2 * k + 1)


@inner(forceinline=True)
def _put(work: np.ndarray, k: int, re: Any, im: Any) -> None:
    store(work, 2 * k, re)
    store(work, 2 * k + 1, im)


@inner(forceinline=True)
def _turn(re: Any, im: Any, roots: np.ndarray, k: int) -> Any:
    """Multiply by root number `k`."""
    cos, sin = roots[np.uintp(k), 0], roots[np.uintp(k), 1]
    return re * cos - im * sin, re * sin + im * cos


@inner()
def _pass_4(work: np.ndarray, size: int, gap: int, roots: np.ndarray, step: int) -> None:
    for first in range(0, size, 4 * gap):
        for j in range(gap):
            k = first + j
            (ar, ai), (br, bi) = _get(work, k), _get(work, k + gap)
            (cr, ci), (dr, di) = _get(work, k + 2 * gap), _get(work, k + 3 * gap)
            ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
            br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
            _put(work, k, ar + br, ai + bi)
            _put(work, k + gap, *_turn(cr + di, ci - dr, roots, j * step))
            _put(work, k + 2 * gap, *_turn(ar - br, ai - bi, roots, 2 * j * step))
            _put(work, k + 3 * gap, *_turn(cr - di, ci + dr, roots, 3 * j * step))


@inner()
def _last_pass_2(work: np.ndarray, size: int) -> None:
    for k in range(0, size, 2):
        (ar, ai), (br, bi) = _get(work, k), _get(work, k + 1)
        _put(work, k, ar + br, ai + bi)
        _put(work, k + 1, ar - br, ai - bi)


@inner()
def _pass_odd(
    work: np.ndarray,
    size: int,
    gap: int,
    roots: np.ndarray,
    step: int,
    radix: int,
    scratch: np.ndarray,
) -> None:
    """Take DFTs of odd length from the definition; inputs q and radix - q share a cosine."""
    n, half, unit = len(roots), radix // 2, len(roots) // radix
    for first in range(0, size, radix * gap):
        for j in range(gap):
            k = first + j
            head_r, head_i = sum_r, sum_i = _get(work, k)
            for q in range(1, half + 1):
                (ar, ai), (br, bi) = _get(work, k + q * gap), _get(work, k + (radix - q) * gap)
                _put(scratch, q, ar + br, ai + bi)
                _put(scratch, half + q, ar - br, ai - bi)
                sum_r, sum_i = sum_r + (ar + br), sum_i + (ai + bi)
            _put(work, k, sum_r, sum_i)
            for p in range(1, half + 1):
                cr, ci, sr, si, root = head_r, head_i, full(work, 0), full(work, 0), 0
                for q in range(1, half + 1):
                    root += p * unit - (n if root + p * unit >= n else 0)
                    cos, sin = roots[np.uintp(root), 0], roots[np.uintp(root), 1]
                    (ar, ai), (br, bi) = _get(scratch, q), _get(scratch, half + q)
                    cr, ci, sr, si = cr + ar * cos, ci + ai * cos, sr + br * sin, si + bi * sin
                mirror = radix - p
                _put(work, k + p * gap, *_turn(cr - si, ci + sr, roots, p * j * step))
                _put(work, k + mirror * gap, *_turn(cr + si, ci - sr, roots, mirror * j * step))


@inner()
def _untangle(work: np.ndarray, out: np.ndarray, order: np.ndarray, roots: np.ndarray) -> None:
    """Split the FFT into those of the even and odd samples, E and O; X[k] = E[k] + root[k] O[k]."""
    size = len(order)
    re, im = _get(work, np.intp(0))
    _put(out, np.intp(0), re + im, full(work, 0))
    _put(out, size, re - im, full(work, 0))
    for k in range(1, size // 2 + 1):
        (ar, ai), (br, bi) = _get(work, order[k]), _get(work, order[size - k])
        even_r, even_i = (ar + br) * 0.5, (ai - bi) * 0.5
        odd_r, odd_i = _turn(ai + bi, br - ar, roots, k)
        _put(out, k, even_r + odd_r * 0.5, even_i + odd_i * 0.5)
        _put(out, size - k, even_r - odd_r * 0.5, odd_i * 0.5 - even_i)
