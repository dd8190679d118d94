"""`MarkovLogicNetwork`."""
