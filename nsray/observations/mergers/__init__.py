"""Gravitational-wave events: their densities, likelihood and contours."""
