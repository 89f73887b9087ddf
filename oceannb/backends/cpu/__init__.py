"""The CPU back end.

The modules here plan and launch, in plain Python. The kernels' sources are in `kernels`. That
package imports Numba, so it is imported only when `loading` finds no stored code for a kernel.
"""
