"""SIMD vectors for numba kernels."""
