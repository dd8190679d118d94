"""Walks and samples of bounded size, around given entities."""
