"""Judging a scorer on withheld facts: ranks, probabilities and thresholds."""
