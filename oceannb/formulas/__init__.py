"""The maths of every fill and cast, written once for both devices.

A formula is a plain function of `Value`s. A back end calls it while compiling a kernel, and each
operation adds an instruction to that kernel: on whole vectors for the CPU, on scalars for the GPU.
"""
