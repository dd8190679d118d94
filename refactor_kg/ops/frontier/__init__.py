"""`expand_frontier`: the part of a graph that a batch of queries reaches."""
