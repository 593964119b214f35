"""Serialization of observations and results, and export to other codes."""
