"""The normalizing flow of Carvalho et al. (arXiv:2403.09398), which detects twin stars."""
