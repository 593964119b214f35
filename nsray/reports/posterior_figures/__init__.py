"""Posterior figures. The `draw_*` functions draw on existing axes and return the plotted data."""
