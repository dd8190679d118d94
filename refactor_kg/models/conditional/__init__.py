"""The conditional network, whose states belong to (query, entity) pairs."""
