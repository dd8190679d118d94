"""Formulas, networks and evidence by name, and their text."""
