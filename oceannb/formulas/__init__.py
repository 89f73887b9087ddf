"""The maths of every fill and cast, written once for both devices.

A formula is a Python function that computes one element from `Value`s. It is called once, which
records its operations as a graph. A back end replays the graph in a kernel: on whole vectors for
the CPU, and on scalars for the GPU.

Four modules are the machinery, and are best read in this order: `values` (the arithmetic),
`formula` (a formula's inputs), `graph` (the recording) and `replay`. The others are the formulas
and their building blocks. `docs/pages/streams.md` specifies their results, whose bits are frozen.
"""
