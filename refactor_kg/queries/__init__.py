"""Logical queries: their trees, search with a link predictor, witnesses and training samples."""
