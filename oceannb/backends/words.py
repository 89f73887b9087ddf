"""How a call's values reach a kernel: each at the low end of a 64-bit word."""

import struct

import numpy as np

from ..formulas.formula import ArgumentType, OperandType

TARGET, FIRST_POSITION, SEED, STREAM, ARGUMENTS = range(5)
"""The numbers of the words. The formula's arguments follow the rest."""


def packer(arguments: tuple[ArgumentType, ...]) -> struct.Struct:
    codes = ["q" if isinstance(kind, OperandType) else _code(np.dtype(kind)) for kind in arguments]
    return struct.Struct("<qqqq" + "".join(codes))


def _code(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "f4x" if dtype.itemsize == 4 else "d"
    return {"b": "?7x", "i": "q", "u": "Q"}[dtype.kind]
