"""Embeddings that score one triple at a time: TransE, TransH, NeuRAN and PyG's."""
