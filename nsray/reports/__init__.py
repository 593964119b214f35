"""Figures, tables, LaTeX and HTML."""
