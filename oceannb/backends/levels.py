"""The instruction sets, or levels, that CPU kernels are compiled for. Each serves many CPUs."""

import contextlib
import contextvars
import functools
import os
import platform
from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import binding


class Level(NamedTuple):
    name: str  # LLVM's name for a CPU of this level
    features: frozenset[str]

    @property
    def converts_float16(self) -> bool:
        """Whether the CPU converts float16. If not, LLVM would call a function that libc lacks."""
        return "f16c" in self.features


def _level_above(name: str, lower: Level, features: str) -> Level:
    return Level(name, lower.features | set(features.split()))


GENERIC = Level("generic", frozenset())
_V2 = _level_above("x86-64-v2", GENERIC, "cx16 popcnt sahf sse3 ssse3 sse4.1 sse4.2")
AVX2 = _level_above("x86-64-v3", _V2, "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave")
AVX512 = _level_above("x86-64-v4", AVX2, "avx512f avx512bw avx512cd avx512dq avx512vl")
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_LEVELS = (AVX512, AVX2, _V2, GENERIC) if _IS_X86 else (GENERIC,)

USUAL = (AVX512, AVX2) if _IS_X86 else (GENERIC,)
"""The levels that a wheel has kernels for. On ARM, the generic CPU has NEON."""


@functools.cache
def host_features() -> frozenset[str]:
    """Return the features that this CPU and its operating system support.

    `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can remove features, but never add any.
    """
    found = binding.get_host_cpu_features() if _IS_X86 else {}
    features = frozenset(name for name, is_supported in found.items() if is_supported)
    for level in _LEVELS:
        if os.environ.get("NUMBA_CPU_NAME", "").lower() == level.name:
            return features & level.features
    if (listed := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return features & {name[1:] for name in listed.split(",") if name.startswith("+")}
    return features


@functools.cache
def host() -> Level:
    """Return the highest level that this CPU supports."""
    return next(level for level in _LEVELS if level.features <= host_features())


_target: contextvars.ContextVar[Level | None] = contextvars.ContextVar("target", default=None)


def target() -> Level:
    """Return the level that code is being emitted for: by default, this CPU's."""
    return _target.get() or host()


@contextlib.contextmanager
def targeting(level: Level) -> Iterator[None]:
    """Emit code for `level` inside the `with` block."""
    token = _target.set(level)
    try:
        yield
    finally:
        _target.reset(token)
