"""The methods that are used unless told otherwise. The commands name them without torch."""

DEFAULT_METHOD = "hybrid"
DEFAULT_RECOMMENDER = "affinity"
