"""Readers and writers of published equation-of-state (EOS) formats."""
