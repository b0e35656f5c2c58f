"""Ranks that could not reach each other."""
