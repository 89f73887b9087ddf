"""How a call's values reach a kernel: each at the low end of a 64-bit word."""

import struct

WORD, CACHE_LINE = 8, 64
"""In bytes."""

SEED, STREAM, FIRST_POSITION, TARGET, ARGUMENTS = range(5)
"""The numbers of the words. The formula's arguments follow the rest."""

pack_key = struct.Struct("<QQ").pack
