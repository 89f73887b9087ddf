"""Runs a plan: its tables, and the Numba code that reads them."""
