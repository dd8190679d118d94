"""A recommender's inputs: who has which item, lists of items, and catalogues."""
