"""Commands take and show the labels of a model's graph."""
