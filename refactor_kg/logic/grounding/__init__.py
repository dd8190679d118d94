"""From formulas and evidence to a ground Markov network."""
