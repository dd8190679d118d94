"""Mining weighted rules for link prediction, and counting their groundings."""
