"""Jobs that never got going."""
