"""Measuring a scorer on withheld facts."""
