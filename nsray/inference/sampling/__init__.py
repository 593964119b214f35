"""Adaptive importance sampling, reweighting of fixed priors, and evidence estimates."""
