"""Stored output: atomic files, datasets, output directories and their fingerprints."""
