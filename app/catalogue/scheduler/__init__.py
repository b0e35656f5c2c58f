"""Jobs that were ended from outside."""
