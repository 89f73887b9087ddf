"""The sources of the CPU's kernels. Only a process that has to compile one imports them.

There are three kinds of module here:

- `steps`, and the emitters that it imports, are trace-time code: running them emits LLVM
  instructions for one formula.
- `finder`, `walker`, `nests`, `pool`, `members`, `weights` and their like are Python that Numba
  compiles. They work on typed pointers, which `cpu/structs.py` explains.
- `compiler`, `pointers`, `intrinsics`, `objects` and `c_api` are the tools for writing both.
"""
