"""How a call's values reach a kernel: each at the low end of a 64-bit word."""

import struct
from collections.abc import Callable

import numpy as np

from ..core.rounding import scalar_dtype
from ..formulas.formula import ArgumentType, OperandType

TARGET, SEED, STREAM, FIRST_POSITION, ARGUMENTS = range(5)
"""The numbers of the words. The formula's arguments follow the rest."""

BYTES_FIELD = bytes.__basicsize__ - 1  # where a bytes object keeps its contents

pack_head = struct.Struct("<qQQ").pack


def tail_packer(arguments: tuple[ArgumentType, ...]) -> Callable[..., bytes]:
    codes = ["q" if isinstance(x, OperandType) else _code(scalar_dtype(x)) for x in arguments]
    return struct.Struct("<q" + "".join(codes)).pack


def _code(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "f4x" if dtype.itemsize == 4 else "d"
    return {"b": "?7x", "i": "q", "u": "Q"}[dtype.kind]
