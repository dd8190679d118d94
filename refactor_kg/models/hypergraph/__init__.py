"""A hypergraph encoder with a multilinear decoder."""
