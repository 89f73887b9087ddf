"""Targets that are large enough for streaming stores, at any address."""

import re

import numpy as np
import pytest

import oceannb as onb

from .support import processes
from .support.arrays import GUARD, assert_same_bits

BYTES = 37 << 20


def misaligned(dtype, misalignment):
    memory = np.full(BYTES + 256, GUARD, np.uint8)
    start = -memory.ctypes.data % 64 + 64 + misalignment
    return memory[start : start + BYTES].view(dtype), (memory[:start], memory[start + BYTES :])


@pytest.mark.parametrize("misalignment", [0, 1, 4, 16, 40])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_fills_and_copies_at_any_address(dtype, misalignment):
    filler, (target, guards) = onb.Filler.uniform(seed=1), misaligned(dtype, misalignment)
    expected = np.empty(target.size + 2, dtype)
    for start in range(0, expected.size, 10**6):
        filler.fill(expected[start : start + 10**6], global_shape=10**8, offset=start)
    for offset in (0, 2):
        filler.fill(target, global_shape=10**8, offset=offset)
        assert_same_bits(target, expected[offset:][: target.size])
    assert_same_bits(onb.copy(target, expected[1:-1]), expected[1:-1])
    assert all((guard == GUARD).all() for guard in guards)


def test_only_whole_aligned_lines_are_streamed(tmp_path):
    source = """
        target = np.empty(10 << 20, "float32")
        onb.Filler.exponential(seed=1).fill(target)
        onb.copy(target, target.astype("int64"))
    """
    printed = processes.run(source, NUMBA_CACHE_DIR=tmp_path, NUMBA_DUMP_LLVM=1)
    stores = re.findall(r"store <(\d+) x i32>.*align (\d+), !nontemporal", printed)
    assert len(stores) >= 2
    assert all(int(lanes) % 16 == 0 and alignment == "64" for lanes, alignment in stores)


@pytest.mark.exhaustive
def test_the_other_way_to_read_long_rows(tmp_path):
    source = """
        from oceannb.backends.cpu import row_steps
        other = 256 * 1024 if row_steps.least_split_bytes() == 2**62 else 2**62
        row_steps.least_split_bytes = lambda: other
        values = np.arange(7_000_003)
        print((onb.copy(np.empty(values.size + 1, "float32")[1:], values) == values).all())
    """
    assert processes.run(source, NUMBA_CACHE_DIR=tmp_path) == "True"
