"""Telling a graph's facts from corruptions of them, and saying what is odd about a fact."""
