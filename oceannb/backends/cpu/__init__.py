"""The CPU back end.

`planning` is plain Python, `kernels` is trace-time code that emits LLVM, and `walking` is code
that Numba compiles. `runtime` compiles those two, and runs them on threads.
"""
