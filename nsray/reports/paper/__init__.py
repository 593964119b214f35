"""LaTeX tables, method paragraph and references for a paper."""
