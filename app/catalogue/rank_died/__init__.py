"""Ranks that failed or were killed."""
