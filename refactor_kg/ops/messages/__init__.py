"""`pass_messages`: its hypergraph, its reference, and its CPU and GPU back ends."""
