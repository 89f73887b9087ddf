"""A stand-in for NVIDIA's driver. `python -m tests.stand_in COMMAND…` runs a command on it."""

import importlib.metadata
import subprocess
from pathlib import Path


def build(folder):
    """The variables of an environment that loads it, and in which pytest runs its kernels."""
    files = importlib.metadata.files("nvidia-cuda-runtime")
    headers = next(file for file in files if file.name == "cuda.h").locate().parent
    source, library = Path(__file__).with_name("libcuda.c"), Path(folder, "libcuda.so.1")
    flags = ["-O1", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    subprocess.run(["cc", *flags, f"-I{headers}", source, "-o", library], check=True)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "NUMBA_CUDA_DRIVER": str(library),
        "PYTEST_PLUGINS": "tests.stand_in.plugin",
        "OCEANNB_STAND_IN": "1",
    }
