"""ReFactor GNN, with a bounded or an unbounded number of layers."""
