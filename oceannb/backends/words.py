"""A call's *words*: the array of 64-bit words in which its values reach a kernel.

A value narrower than a word lies in the word's low end.
"""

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
"""The index of each word. The formula's arguments take one each, from `ARGUMENTS` on."""

pack_key = struct.Struct("<QQ").pack
