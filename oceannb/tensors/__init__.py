"""`Tensor`, and the ways to make one from data or from memory that already exists."""
