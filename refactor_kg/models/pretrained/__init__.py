"""The model that answers on any graph at once: count first, then ask what the counts mean."""
