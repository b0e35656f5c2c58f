"""What is worth saying, and is no cause."""
