"""How a call's values reach a kernel: each at the low end of a 64-bit word."""

import struct
import sys

if sys.maxsize != 2**63 - 1 or sys.byteorder != "little":
    # Kernels read words, and Python's own objects, at offsets that hold only there.
    raise ImportError(
        "oceannb needs a 64-bit, little-endian Python, and this one is "
        f"{sys.maxsize.bit_length() + 1}-bit and {sys.byteorder}-endian"
    )

WORD, CACHE_LINE = 8, 64
"""In bytes."""

SEED, STREAM, FIRST_POSITION, TARGET, ARGUMENTS = range(5)
"""The numbers of the words. The formula's arguments follow the rest."""

pack_key = struct.Struct("<QQ").pack
