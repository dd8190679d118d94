"""Logical queries."""
