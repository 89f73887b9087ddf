"""The generators' methods as kernels, which read their arguments from Python's own objects.

A kernel takes the ordinary calls, and *declines* the rest. The Python method then gets the call, so
it alone defines what a method means, and raises every error about its arguments.

`calls.py` is the frame round every method, `arguments.py` reads and makes objects, and
`samplers.py` runs the formulas, whose loops `sampler_loops.py` emits. Each other module holds the
bodies of a family of methods.
"""
