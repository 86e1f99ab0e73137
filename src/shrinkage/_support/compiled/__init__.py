"""Numba: the decorators of the kernels, and SIMD vectors for them."""
