import inspect

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import windows as scipy_windows
from scipy.signal.windows._windows import _WIN_FUNCS

import oceannb as onb
from oceannb import windows

from .support.arrays import FLOATS, assert_same_bits
from .support.oracles import cast, ulps

pytestmark = pytest.mark.filterwarnings("ignore:This window is not suitable")

NAMES = [name for name in scipy_windows.__all__ if name != "get_window"]
PARAMETERS = {
    "chebwin": [(20,), (-60,), (120,)],
    "dpss": [(0.4,), (0.99,)],
    "exponential": [(), (None, 40.0)],
    "gaussian": [(0.3,), (70,)],
    "general_cosine": [([1.0],), ([0.5, 0.3, 0.2],), (np.linspace(1, 0, 11) / 5,)],
    "general_gaussian": [(1.5, 7), (0.3, -200), (0, 2), (9, 30)],
    "general_hamming": [(0.4,), (0.75,)],
    "kaiser": [(0,), (-5,), (16,), (16.1,), (300,)],
    "kaiser_bessel_derived": [(4,), (40,)],
    "taylor": [(), (1,), (5, 35, False), (12, 60)],
    "tukey": [(), (-1,), (1e-9,), (0.3,), (2,)],
}
CALLS = [(name, values) for name in NAMES for values in PARAMETERS.get(name, [()])]


def ours(name, *arguments, **options):
    return getattr(windows, name)(*arguments, **options, dtype="float64").numpy()


@pytest.mark.parametrize("name, values", CALLS, ids=str)
def test_agrees_with_scipy(name, values):
    derived = name == "kaiser_bessel_derived"
    for length in (0, 2, 64, 1000, 20_002) if derived else (0, 1, 2, 3, 8, 65, 1000, 20_001):
        for sym in (True,) if derived else (True, False):
            window = ours(name, length, *values, sym=sym)
            expected = getattr(scipy_windows, name)(length, *values, sym=sym)
            tolerance = {"chebwin": 1e-7, "dpss": 1e-7, "tukey": 1e-11}.get(name, 2e-13)
            np.testing.assert_allclose(window, expected, rtol=0, atol=tolerance)
            assert_same_bits(window[not sym :], window[not sym :][::-1])
            assert expected.min(initial=0) < -1e-9 or not np.signbit(window).any()


@pytest.mark.parametrize("name", NAMES)
def test_scipys_parameters_in_scipys_order(name):
    theirs = [
        p
        for p in inspect.signature(getattr(scipy_windows, name)).parameters
        if p not in ("xp", "device")
    ]
    assert list(inspect.signature(getattr(windows, name)).parameters)[:-1] == theirs


@pytest.mark.parametrize("alias", _WIN_FUNCS)
def test_get_window_knows_scipys_names(alias):
    name = _WIN_FUNCS[alias][0].__name__
    spec = (f"{alias}_symmetric", *PARAMETERS.get(name, [()])[0])
    np.testing.assert_allclose(
        onb.get_window(spec, 16), scipy_windows.get_window(spec, Nx=16), atol=1e-12
    )


@pytest.mark.parametrize("name", torch.signal.windows.__all__)
@pytest.mark.parametrize("length", [0, 1, 2, 9, 400])
@pytest.mark.parametrize("sym", [True, False])
def test_agrees_with_torch(name, length, sym, device):
    options = {"sym": sym} | ({"a": [0.4, 0.5, 0.1]} if name == "general_cosine" else {})
    if (name, length, sym) == ("cosine", 1, False):
        return pytest.skip("torch and SciPy differ here")
    expected = getattr(torch.signal.windows, name)(length, **options)
    actual = getattr(windows, name)(length, **options, device=device)
    torch.testing.assert_close(actual.cpu().to_torch(), expected)


@pytest.mark.parametrize(
    "name, values",
    [
        ("hann", ()),
        ("bartlett", ()),
        ("blackman", (False,)),
        ("hamming", (True, 0.6, 0.3)),
        ("kaiser", (False, 5)),
    ],
)
def test_torchs_window_functions(name, values):
    for length in (0, 1, 2, 33):
        actual = getattr(onb, f"{name}_window")(length, *values, requires_grad=True).to_torch()
        torch.testing.assert_close(actual, getattr(torch, f"{name}_window")(length, *values))
        assert actual.requires_grad


COSINE_SUMS = {
    "hann": "0.5 0.5",
    "hamming": "0.54 0.46",
    "blackman": "0.42 0.5 0.08",
    "nuttall": "0.3635819 0.4891775 0.1365995 0.0106411",
    "blackmanharris": "0.35875 0.48829 0.14128 0.01168",
    "flattop": "0.21557895 0.41663158 0.277263158 0.083578947 0.006947368",
}


@pytest.mark.parametrize("name", COSINE_SUMS)
@pytest.mark.parametrize("length", [1001, 4096, 1_000_003])
def test_cosine_sums_are_within_ten_ulp(name, length):
    mpmath.mp.dps = 50
    terms = [mpmath.mpf(term) for term in COSINE_SUMS[name].split()]
    picks = np.r_[1:40, np.linspace(40, length // 2, 500).astype(int)]
    window = ours(name, length)
    picks = picks[(abs(window[picks]) > 0.01) | (name != "flattop") | (picks < 0.01 * length)]
    turns = [mpmath.mpf(2 * int(n)) / (length - 1) - 1 for n in picks]
    exact = [sum(a * mpmath.cospi(k * t) for k, a in enumerate(terms)) for t in turns]
    assert ulps(window[picks], exact) < 10


@pytest.mark.parametrize(
    "name, values, exact, limit",
    [
        ("bohman", (), lambda x: (1 - x) * mpmath.cospi(x) + mpmath.sinpi(x) / mpmath.pi, 8),
        ("lanczos", (), mpmath.sincpi, 4),
        ("barthann", (), lambda x: (62 - 24 * x + 38 * mpmath.cospi(x)) / 100, 4),
        (
            "kaiser",
            (12,),
            lambda x: mpmath.besseli(0, 12 * mpmath.sqrt(1 - x * x)) / mpmath.besseli(0, 12),
            20,
        ),
        (
            "kaiser",
            (50,),
            lambda x: mpmath.besseli(0, 50 * mpmath.sqrt(1 - x * x)) / mpmath.besseli(0, 50),
            120,
        ),
    ],
)
def test_other_windows_against_mpmath(name, values, exact, limit):
    mpmath.mp.dps = 50
    reference = [exact(1 - mpmath.mpf(n) / 500) for n in range(1, 501)]
    assert ulps(ours(name, 1001, *values)[1:501], reference) < limit


@pytest.mark.parametrize("dtype", FLOATS)
def test_narrower_dtypes_round_once(dtype, device):
    expected = cast(ours("blackman", 999), getattr(onb, dtype))
    assert_same_bits(windows.blackman(999, dtype=dtype, device=device), expected)


@given(st.integers(2, 5000), st.booleans())
def test_the_mirrored_half_equals_direct_evaluation(length, sym):
    direct = windows.nuttall(length, sym, out=np.empty(2 * length)[::2])
    assert_same_bits(ours("nuttall", length, sym), direct)


def test_cases():
    assert ours("blackman", 5)[::2].tolist() == [0, 1, 0]
    for name in ("hann", "bartlett", "barthann", "bohman", "lanczos", "tukey"):
        assert ours(name, 9)[::4].tolist() == [0, 1, 0]
    assert ours("hann", 5, sym=False)[1] == pytest.approx(0.3454915028, abs=1e-10)
    assert ours("chebwin", 4096, 300).min() >= 0
    assert np.isfinite(np.r_[ours("taylor", 4, 600), ours("dpss", 2, 0.5, Kmax=2).ravel()]).all()
    half = [0.011109, 0.030197, 0.082085, 0.223130, 0.606531]
    for window in (
        windows.exponential(10),
        onb.get_window(("exponential", None, 1.0), 10, fftbins=False),
    ):
        np.testing.assert_allclose(window, half + half[::-1], atol=1e-6)
    assert_same_bits(
        ours("exponential", 10, sym=False), onb.get_window(("exponential", 5, 1.0), 10)
    )
    assert onb.get_window("hann", 0).shape == (0,) and windows.hann(4.0).shape == (4,)


@pytest.mark.parametrize(
    "name, values",
    [
        ("kaiser", (800,)),
        ("kaiser", (1e308,)),
        ("gaussian", (1e-320,)),
        ("exponential", (None, 1e-320)),
        ("general_gaussian", (1e308, 1e-320)),
        ("chebwin", (6000,)),
        ("taylor", (300, 6000)),
    ],
)
def test_extreme_parameters_stay_finite(name, values):
    window = getattr(windows, name)(5, *values).numpy()
    assert np.isfinite(window).all() and window[2] == 1


@pytest.mark.parametrize(
    "length, width, count",
    [(2, 0.5, 2), (9, 4.4, 3), (64, 4, 12), (257, 2.5, 8), (1000, 200, 5), (20_000, 4, 3)],
)
@pytest.mark.parametrize("norm", [2, "approximate", "subsample"])
@pytest.mark.parametrize("sym", [True, False])
def test_dpss_tapers_and_ratios(length, width, count, norm, sym):
    tapers, ratios = windows.dpss(length, width, count, sym, norm, True, dtype="float64")
    if length == 2 and sym:
        return np.testing.assert_allclose(abs(tapers), abs(tapers)[0, 0])  # SciPy fails here
    expected, expected_ratios = scipy_windows.dpss(length, width, count, sym, norm, True)
    np.testing.assert_allclose(tapers, expected, atol=1e-7)
    np.testing.assert_allclose(ratios, expected_ratios, atol=1e-10)


def test_all_tapers_are_orthonormal():
    tapers = ours("dpss", 101, 7, 101)
    np.testing.assert_allclose(tapers @ tapers.T, np.eye(101), atol=1e-11)


def test_a_window_filler_runs_along_the_last_axis():
    for spec in (("kaiser", 5), ["chebwin", 60]):
        filled = onb.Filler.window(spec, sym=False).new((3, 1, 20), "float64")
        assert_same_bits(filled, np.broadcast_to(onb.get_window(spec, 20), (3, 1, 20)))


def test_each_call_gives_new_memory():
    windows.hann(9).fill(5)
    assert windows.hann(9)[0].item() == 0


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: windows.hann(-7), ValueError, "whole number"),
        (lambda: windows.hann(5.5), ValueError, "whole number"),
        (lambda: windows.hann("5"), TypeError, "number"),
        (lambda: windows.hann(5, dtype="int32"), TypeError, "floating"),
        (lambda: windows.hann(5, out=np.empty(4)), ValueError, "shape"),
        (lambda: windows.hann(5, "periodic"), TypeError, "sym"),
        (lambda: windows.hann(5, periodic=True), TypeError, "periodic"),
        (lambda: windows.kaiser(5, float("nan")), ValueError, "NaN"),
        (lambda: windows.gaussian(5, 0), ValueError, "std"),
        (lambda: windows.exponential(5, tau=-1), ValueError, "tau"),
        (lambda: windows.exponential(5, 2), ValueError, "center"),
        (lambda: windows.dpss(5, 3), ValueError, "NW"),
        (lambda: windows.taylor(5, 10**6), ValueError, "limit"),
        (lambda: windows.kaiser_bessel_derived(5, 4), ValueError, "even"),
        (lambda: onb.get_window("hanning", 5), ValueError, "did you mean 'ha"),
        (lambda: onb.get_window("gaussian", 5), ValueError, "std is missing"),
        (lambda: onb.get_window(("hann", 1), 5), ValueError, "too many"),
        (
            lambda: onb.get_window(("exponential", 0.5), 5, False),
            ValueError,
            r'\("exponential", None, 0.5\)',
        ),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=message):
        make()
