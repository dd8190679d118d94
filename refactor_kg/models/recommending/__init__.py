"""The methods that `Recommender` takes."""
