"""Exact and sampled inference on a ground network."""
