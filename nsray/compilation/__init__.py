"""Compilation of the Numba kernels, and their cache on disk."""
