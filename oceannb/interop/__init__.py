"""Reads the arrays of other libraries as views. Importing any of it imports none of them."""
