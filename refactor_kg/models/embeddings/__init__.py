"""Embeddings whose score is linear in each entity: DistMult, ComplEx, RAM and HypE."""
