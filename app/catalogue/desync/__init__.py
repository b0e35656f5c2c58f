"""Ranks that fell out of step."""
