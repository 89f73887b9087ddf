"""The kernels of a step. This is trace-time code: running it emits LLVM instructions."""
