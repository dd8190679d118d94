"""From any scorer's scores to one probability for each fact."""
