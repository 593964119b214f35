"""The network of Chatterjee et al. (arXiv:2302.13648), which estimates the sound speed."""
