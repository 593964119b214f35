"""Measured values as columns: their valid ranges, implications and consistency."""
