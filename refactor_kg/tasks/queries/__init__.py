"""Logical queries: planning, search over any scorer, and witnesses."""
