"""Numba kernels of the solver: integration, stability and resampling."""
