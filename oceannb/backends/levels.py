"""The instruction sets that CPU kernels are compiled for. One level serves many models of CPU."""

import contextlib
import contextvars
import functools
import os
import platform
from collections.abc import Iterator
from typing import NamedTuple

from llvmlite import binding


class Level(NamedTuple):
    name: str  # LLVM's for such a CPU
    features: frozenset[str]

    @property
    def converts_float16(self) -> bool:
        """Elsewhere LLVM would call a function that the C library lacks."""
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
"""Those that a wheel has kernels for. On ARM, the generic CPU has NEON."""


@functools.cache
def host_features() -> frozenset[str]:
    """What this CPU and its operating system support. Numba's two variables can only lower it."""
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
    return next(level for level in _LEVELS if level.features <= host_features())


_target: contextvars.ContextVar[Level | None] = contextvars.ContextVar("target", default=None)


def target() -> Level:
    """The level that code is being emitted for."""
    return _target.get() or host()


@contextlib.contextmanager
def targeting(level: Level) -> Iterator[None]:
    token = _target.set(level)
    try:
        yield
    finally:
        _target.reset(token)
