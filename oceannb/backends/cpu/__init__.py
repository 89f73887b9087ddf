"""The CPU back end.

The modules here plan and launch, in plain Python. The kernels' own sources are in `kernels`, which
imports Numba, and so is imported only when `loading` finds no stored code.
"""
