"""Summaries, tables and figures of `nsray solve`."""
