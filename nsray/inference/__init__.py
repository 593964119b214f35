"""Likelihoods, sampling and posteriors."""
