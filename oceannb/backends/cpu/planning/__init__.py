"""Chooses the tiles and the steps of a map. This is plain Python, and compiles nothing."""
