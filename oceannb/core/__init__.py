"""Dtypes, layouts, devices, views of memory and loop plans. Plain Python, no Numba."""
