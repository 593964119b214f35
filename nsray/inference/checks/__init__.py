"""Posterior diagnostics and model comparison."""
