"""Learning the formulas' weights."""
