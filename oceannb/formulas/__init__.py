"""The maths of every fill and cast, written once for both devices.

A formula is a plain function of `Value`s. It is called once, which records its operations as a
graph. A back end replays that in a kernel: on whole vectors for the CPU, on scalars for the GPU.
"""
