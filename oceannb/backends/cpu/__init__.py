"""The CPU back end.

`planner`, `steps` and `transposing` are plain Python, `kernels` is trace-time code that emits LLVM,
and `walker` and `pool` are code that Numba compiles.
"""
