"""Repeated simulation and inference: forecasts, and calibration by injection."""
