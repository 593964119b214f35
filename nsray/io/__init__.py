"""Readers of users' files, datasets and output directories."""
