"""HyperMLN: embeddings and ground rules that teach each other."""
