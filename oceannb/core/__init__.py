"""Dtypes, shapes, views, threads and forks: the plain Python that every other folder uses."""
