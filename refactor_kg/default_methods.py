"""The methods that are used unless told otherwise. The commands name them without torch."""

DEFAULT_METHOD = "hybrid"
DEFAULT_RECOMMENDER = "affinity"
DEFAULT_MISSING = 0.1  # The share of true facts that a graph is assumed to lack.
