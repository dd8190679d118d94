"""`LinkPredictor`, with a file for each of its jobs."""
