"""Frameworks, and the words that scripts often use."""
