"""Components of the likelihoods: curve segments, mass populations and integrals."""
