"""Running a script in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]

DEADLINE = int(os.environ.get("OCEANNB_TEST_SECONDS", 900))
"""Seconds for any one wait. A whole test has a little longer, which `pyproject.toml` sets."""


def start(source, *arguments, package=ROOT, **variables):
    prelude = "import sys, numpy as np, oceannb as onb\n"
    paths = os.pathsep.join(filter(None, [str(package), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, "-P", "-c", prelude + textwrap.dedent(source), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": paths} | {k: str(v) for k, v in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, timeout=DEADLINE):
    try:
        out, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, out[-4000:] + errors[-4000:]
    return out.strip()


def run(source, *arguments, **options):
    return finish(start(source, *arguments, **options))
