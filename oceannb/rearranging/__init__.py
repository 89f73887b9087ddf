"""NumPy's `concatenate`, `stack`, `take` and `pad`, with a cast on the way."""
