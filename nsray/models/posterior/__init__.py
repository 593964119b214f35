"""The neural posterior: an amortized approximation of `infer` that takes milliseconds."""
