"""Jobs with no failure to name."""
