"""Hardware that failed."""
