"""Facts to and from PyG, networkx and PyKEEN."""
