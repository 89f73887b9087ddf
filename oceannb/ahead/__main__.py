"""`python -m oceannb.ahead usual|all`, which `setup.py` runs to put kernels in the package."""

import os
import shutil
import sys
from pathlib import Path

from ..backends import kernel_files, levels
from . import calls, compile_ahead

if __name__ == "__main__":
    folder = Path(__file__).parents[1] / kernel_files.BUILT_IN
    # Remove the kernels that were built from other versions of the sources.
    for other in folder.glob("*"):
        if not other.name.startswith(kernel_files.SOURCES):
            shutil.rmtree(other)
    os.environ["NUMBA_CACHE_DIR"] = str(folder)  # the workers' cache is then this folder
    if sys.argv[1] == "usual":
        compile_ahead(calls.usual_jobs())
    else:
        compile_ahead(calls.jobs_of(calls.GROUPS), levels.USUAL)
