import numpy as np
import pytest

import oceannb as onb

from .support import oracles, processes
from .support.arrays import ALL, NARROW, assert_same_bits, host
from .support.sweeps import sweep


def edge_values(dtype):
    """Limits of every dtype, values just beside them, and ties that double rounding gets wrong."""
    powers = [2**k for k in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)]
    whole = [sign * (p + d) for p in powers for d in (-1, 0, 1) for sign in (1, -1)]
    whole += [2**62 + 2**k + d for k in (38, 54) for d in (-1, 0, 1)] + [
        2**30 + 2**22 + 1,
        464,
        465,
    ]
    if dtype.kind in "biu":
        return oracles.cast(np.array(whole, object), dtype)
    fractions = [0.5, -0.0, -1.9, 1e-7, 1e-40, 1e-310, 65520, 65519.9, 3.4e38, 1e300]
    fractions += [1 + 2.0**-k + 2.0**-40 for k in (3, 4, 8, 11)] + [
        np.inf,
        -np.inf,
        np.nan,
        -np.nan,
    ]
    reals = np.array([*map(float, whole), *fractions])
    if dtype.kind != "c":
        return oracles.cast(reals, dtype)
    return oracles.cast(np.stack([reals, np.roll(reals, 1)], 1).view(complex).ravel(), dtype)


def check_pair(source, target, device):
    values, dtype = edge_values(getattr(onb, source)), getattr(onb, target)
    tensor = onb.tensor(values, device=device)
    if "complex" in source and "complex" not in target and target != "bool":
        with pytest.raises(TypeError, match="imaginary"):
            tensor.type(dtype)
    else:
        assert_same_bits(tensor.type(dtype), oracles.cast(values, dtype))


@pytest.mark.parametrize("source", sweep(ALL, "int64", "float32"))
def test_every_pair_of_dtypes(source):
    for target in ALL:
        check_pair(source, target, "cpu")


@pytest.mark.parametrize("name", sweep(ALL, "uint8", "bfloat16"))
def test_each_dtype_as_source_and_target(name, every_device):
    for source, target in (("float64", name), ("int64", name), (name, "float32")):
        check_pair(source, target, every_device)


@pytest.mark.gpu
@pytest.mark.parametrize("source", ["float32", "uint64", "bfloat16", "complex128"])
def test_more_pairs_on_a_gpu(source):
    if not onb.cuda.is_available():
        pytest.skip("no GPU")
    for target in ALL:
        check_pair(source, target, "cuda")


def every_value(name):
    dtype = getattr(onb, name)
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def check_widening(name, device="cpu"):
    codes = every_value(name)
    with np.errstate(invalid="ignore"):
        expected = codes.astype(np.float32)
    expected[np.isnan(expected)] = np.where(np.signbit(expected), -np.nan, np.nan)[
        np.isnan(expected)
    ]
    assert_same_bits(onb.tensor(codes, device=device).float(), expected)


def check_rounding(name, wide, device="cpu"):
    """Each value stays. Each midpoint goes to the even side, and its neighbours to their own."""
    codes = every_value(name)
    with np.errstate(invalid="ignore"):
        exact = codes[: codes.size // 2].astype(np.float64)
    count = np.isfinite(exact).sum()
    exact = np.r_[exact[:count], 2 * exact[count - 1] - exact[count - 2]]
    middles, below = ((exact[:-1] + exact[1:]) / 2).astype(wide), np.arange(count)
    inputs = np.r_[
        exact[:-1].astype(wide), middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf)
    ]
    expected = np.r_[below, below + below % 2, below, below + 1]
    result = onb.tensor(np.r_[inputs, -inputs], device=device).type(name)
    assert_same_bits(host(result), codes[np.r_[expected, expected + codes.size // 2]])


@pytest.mark.parametrize("name", NARROW)
def test_every_narrow_value_and_boundary(name, every_device):
    check_widening(name, every_device)
    for wide in (np.float32, np.float64):
        check_rounding(name, wide, every_device)


@pytest.mark.exhaustive
def test_float16_on_a_cpu_that_cannot_convert_it():
    source = """
        from tests.test_casts import check_rounding, check_widening
        check_widening("float16")
        check_rounding("float16", np.float32)
        check_rounding("float16", np.float64)
        print("checked")
    """
    assert processes.run(source, NUMBA_CPU_NAME="generic") == "checked"


def test_float_to_integer_saturates(device):
    values = onb.tensor([np.nan, np.inf, -1.9], device=device)
    assert values.int().tolist() == [0, 2**31 - 1, -1]


def test_any_non_zero_byte_is_true():
    assert onb.tensor(np.array([0, 1, 2, 255], np.uint8).view(bool), "int32").tolist() == [
        0,
        1,
        1,
        1,
    ]
