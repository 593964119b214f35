"""Files of one observation: posterior samples of a star or a merger, or a likelihood grid."""
