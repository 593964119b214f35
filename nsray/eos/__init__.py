"""Equations of state: their representation, microscopic models and priors."""
