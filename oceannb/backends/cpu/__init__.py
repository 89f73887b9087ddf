"""The CPU back end: vector kernels, the walkers that call them, and one parallel driver."""
