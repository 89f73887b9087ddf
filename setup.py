"""Compiles kernels into the package as it is built. All else is in `pyproject.toml`."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

KERNELS = os.environ.get("OCEANNB_KERNELS") or "usual"
if KERNELS not in ("usual", "all", "none"):
    raise SystemExit(f"OCEANNB_KERNELS must be usual, all or none, not {KERNELS!r}")


class BuildWithKernels(build_py):
    """Copies the package's modules as usual, and then compiles kernels into the copy."""

    def run(self) -> None:
        # An editable install keeps its kernels in the checkout, where the next install reuses them.
        root = Path() if self.editable_mode else Path(self.build_lib)
        if not self.editable_mode:
            shutil.rmtree(root / "oceannb", ignore_errors=True)  # an earlier build's files
        super().run()
        if KERNELS != "none":
            command = [sys.executable, "-B", "-m", "oceannb.ahead", KERNELS]
            # With PYTHONSAFEPATH, the command would not find the package in its own folder.
            subprocess.run(command, cwd=root, env=os.environ | {"PYTHONSAFEPATH": ""}, check=True)


class DistributionWithKernels(Distribution):
    def has_ext_modules(self) -> bool:
        """Mark a wheel that has kernels as particular to a platform and a Python."""
        return KERNELS != "none"


def needed_to_compile() -> list[str]:
    """Return the packages that the build needs in order to compile the chosen kernels."""
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    torch = project["optional-dependencies"]["torch"]
    usual = project["dependencies"]
    return {"none": [], "usual": usual, "all": usual + torch}[KERNELS]


setup(
    cmdclass={"build_py": BuildWithKernels},
    distclass=DistributionWithKernels,
    setup_requires=needed_to_compile(),
)
