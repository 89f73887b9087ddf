"""The sources of the CPU's kernels. Only a process that has to compile one imports them.

`steps`, and what it calls, is trace-time code: running it emits LLVM instructions. The others
are Python that Numba compiles.
"""
