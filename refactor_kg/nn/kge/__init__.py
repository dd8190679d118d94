"""Knowledge graph embeddings and their operators."""
