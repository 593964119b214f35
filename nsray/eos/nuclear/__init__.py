"""Microscopic models of the core: the metamodel and relativistic mean-field models."""
