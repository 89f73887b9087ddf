"""Locks that a fork must not inherit in the middle of their use."""

import threading

# Held while a back end is imported or a kernel is compiled.
compiling = threading.RLock()

# Held by the one call that is using the CPU's thread pool.
pool = threading.Lock()

# How many forks lie between the first process and this one.
forks = 0
