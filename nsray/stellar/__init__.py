"""Stellar structure: the TOV solver, tidal deformability, and stable branches."""
