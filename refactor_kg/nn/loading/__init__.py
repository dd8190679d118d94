"""Mini-batches of facts with their sampled neighbourhoods."""
