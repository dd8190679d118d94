"""Weighted sums of several scorers, and the default method, which is one."""
