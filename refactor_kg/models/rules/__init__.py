"""Mined rules as a ranking model."""
