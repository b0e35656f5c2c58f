"""Turns what a user sent into lines and facts. It says what was printed, never what it means."""
