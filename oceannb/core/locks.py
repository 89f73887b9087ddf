"""Locks that a fork must not inherit in the middle of their use."""

import threading

# Held while a back end is imported or a kernel is compiled.
compiling = threading.RLock()

# Held by the one call that is using the CPU's thread pool.
pool = threading.Lock()

# The thread that forked this process, or None if it was not forked.
forked_by: int | None = None
