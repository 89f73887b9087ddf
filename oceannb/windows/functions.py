"""The public window functions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from ..core.arguments import as_finite, as_flag, as_integer
from ..core.dtypes import DType, as_dtype, float32, float64, require_float
from ..core.entry import entry, hidden_from_dynamo, in_default_mode, is_default_mode
from ..core.shapes import Shape
from ..core.view import CPU
from ..engine.allocation import allocate
from ..engine.calls import copy_view, run
from ..engine.recipes import fill
from ..formulas.formula import Program
from ..tensors.outputs import Options, output
from ..tensors.tensor import Tensor, wrap
from . import tabulated
from .kinds import (
    KINDS,
    LONGEST,
    as_length,
    checked_parameters,
    name_in_spec,
    ones_in,
    recipe_for_spec,
    window_recipe,
)


class WindowOptions(Options, total=False):
    """The keywords of creation functions, and one more."""

    xp: Any
    """`np`, `torch`, `cupy` or another array namespace. The result is then its array."""


def window_output(
    shape: Shape, default: DType, xp: Any = None, **options: Any
) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """Return the tensor to write a window into, and a function that makes it an array of `xp`.

    `shape`, `default` and the options are as in `output`.
    """
    if xp is None:
        return output(shape, default, **options), lambda tensor: tensor
    if not hasattr(xp, "asarray"):
        raise TypeError(f"xp must be an array library, such as np, torch or cupy, not {xp!r}")
    library = xp.__name__.rpartition(".")[2]  # SciPy passes wrappers of them
    if library == "cupy" and options.get("device") is None and options.get("out") is None:
        options["device"] = "cuda"
    result = output(shape, default, **options)
    if library == "torch":
        return result, Tensor.to_torch
    needs_gpu = library == "cupy"
    is_on_gpu = result.device is not CPU
    if needs_gpu != is_on_gpu:
        raise ValueError(f"xp={library} has no arrays on the device {result.device}")
    if needs_gpu:
        return result, xp.asarray
    return result, lambda tensor: xp.asarray(tensor.numpy())


_CACHEABLE_TYPES = frozenset((bool, int, float, np.float64, type(None)))
"""Parameters of these types are hashable and immutable."""


@functools.lru_cache(maxsize=16)  # it stands apart, so that a new length need not parse its dtype
def _float_dtype(spec: Any) -> DType:
    dtype = as_dtype(spec, float32)
    require_float(dtype, "a window")
    return dtype


@functools.lru_cache(maxsize=256, typed=True)
def _cached_program(name: str, M: int, sym: bool, dtype: DType, *values: Any) -> Program:
    """Check a pointwise window of 2 or more samples, and return its program."""
    values, sym = checked_parameters(name, values, sym)
    last = M - 1 if sym else M
    program: Any = KINDS[name].build(last, *values)
    return program or ones_in(dtype)


@hidden_from_dynamo
def make_window(name: str, M: Any, sym: Any, options: WindowOptions, *values: Any) -> Any:
    """Compute the window `KINDS[name]`, whose own parameters are `values`."""
    if not is_default_mode():
        return in_default_mode(make_window, name, M, sym, options, *values)
    # A short window takes less time than making its recipe and reading `options`, so the usual
    # call skips both. That is safe since the caches check each new set of arguments, and the one
    # option that such a call may have is among them.
    has_only_dtype = not options or (len(options) == 1 and "dtype" in options)
    is_usual = type(M) is int and 1 < M <= LONGEST and type(sym) is bool and KINDS[name].pointwise
    is_cacheable = not values or _CACHEABLE_TYPES.issuperset(map(type, values))
    if is_usual and has_only_dtype and is_cacheable:
        dtype = _float_dtype(options.get("dtype"))
        program = _cached_program(name, M, sym, dtype, *values)
        view = allocate((M,), dtype)
        run(program, view)
        return wrap(view)
    recipe = window_recipe(name, values, sym)
    result, finish = window_output((as_length(M),), float32, **options)
    fill(recipe, result._view)
    return finish(result)


@entry
def get_window(
    window: Any,
    win_length: int | None = None,
    fftbins: bool = True,
    dtype: Any = None,
    *,
    Nx: int | None = None,
    **options: Any,
) -> Any:
    """Return the window that a SciPy or Paddle spec names.

    Unlike the other functions, this defaults to a periodic window in float64.

    Args:
        window: A name or alias, perhaps ending in `_symmetric` or `_periodic`; a tuple of a name
            and its parameters in order, such as `("exponential", center, tau)`; or Kaiser's beta.
        win_length: The number of samples. SciPy calls it `Nx`.
        fftbins: Periodic if true, else symmetric.
        dtype: float64 by default.
        **options: `layout`, `device`, `requires_grad`, `out` and `xp`.
    """
    if (win_length is None) == (Nx is None):
        raise TypeError("get_window needs one length, as win_length or Nx")
    length = Nx if win_length is None else win_length
    if isinstance(length, float | np.floating):
        raise ValueError(f"win_length must be an integer, not {length}")
    if not isinstance(fftbins, bool | np.bool_):
        raise ValueError(f"fftbins must be True or False, not {fftbins!r}")
    recipe = recipe_for_spec(window, not fftbins)
    if options.get("xp") is not None and name_in_spec(window) == "general_cosine":
        raise ValueError("as in SciPy, this spec takes no xp; call windows.general_cosine with it")
    shape = (as_length(length, "win_length"),)
    result, finish = window_output(shape, float64, dtype=dtype, **options)
    fill(recipe, result._view)
    return finish(result)


@entry
def dpss(
    M: int,
    NW: float,
    Kmax: int | None = None,
    sym: bool = True,
    norm: int | str | None = None,
    return_ratios: bool = False,
    **options: Unpack[WindowOptions],
) -> Any:
    """Slepian's sequences, which hold the most energy within `NW` bins of zero frequency.

    Args:
        M: The number of samples.
        NW: The half bandwidth, above 0 and below M / 2.
        Kmax: Return this many tapers as rows. None returns the first, as one axis.
        sym: Symmetric if true, else periodic.
        norm: 2 for unit energy, the default with `Kmax`. `"approximate"`, the default without,
            and `"subsample"` make the peak 1, and differ in how they find it when M is even.
        return_ratios: Also return each taper's share of energy within the band, in float64.
    """
    length = as_length(M)
    NW = as_finite(NW, "NW")
    sym = as_flag(sym, "sym")
    count = 1 if Kmax is None else as_integer(Kmax, "Kmax")
    if norm is None:
        norm = "approximate" if Kmax is None else 2
    if norm not in tabulated.DPSS_NORMS:
        raise ValueError(f"norm must be one of {tabulated.DPSS_NORMS}, not {norm!r}")
    if length > 1:
        tabulated.check_dpss(length, NW, count)
    shape = (length,) if Kmax is None or length <= 1 else (count, length)
    result, finish = window_output(shape, float32, **options)
    require_float(result.dtype, "a window")
    tapers, ratios = np.ones((1, length)), np.ones(1)
    if length > 1:
        # A periodic window is a symmetric one of one more sample, without its last.
        tapers = tabulated.unit_tapers(length if sym else length + 1, NW, count)
        if return_ratios:
            ratios = tabulated.concentrations(tapers, NW)
        tapers = tabulated.rescaled(tapers, NW, norm)[:, :length]
    copy_view(result._view, tapers)
    if not return_ratios:
        return finish(result)
    ratios = ratios[0] if Kmax is None else ratios
    xp = options.get("xp")
    return finish(result), ratios if xp is None else xp.asarray(ratios)


def barthann(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Bartlett–Hann window: 0.48·t + 0.76·sin²(πt), where t = min(n, N - n) / N."""
    return make_window("barthann", M, sym, options)


def bartlett(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """A triangle with zero ends: 1 - |2n / N - 1|."""
    return make_window("bartlett", M, sym, options)


def blackman(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The cosine sum with coefficients 0.42, 0.5 and 0.08."""
    return make_window("blackman", M, sym, options)


def blackmanharris(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The four-term Blackman–Harris cosine sum, with side lobes at -92 dB."""
    return make_window("blackmanharris", M, sym, options)


def bohman(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Bohman window: (1 - x)·cos(πx) + sin(πx) / π, where x = |2n / N - 1|."""
    return make_window("bohman", M, sym, options)


def boxcar(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The rectangular window, which is all ones."""
    return make_window("boxcar", M, sym, options)


def chebwin(M: int, at: float, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Dolph–Chebyshev window: the narrowest main lobe with all side lobes `at` dB down."""
    return make_window("chebwin", M, sym, options, at)


def cosine(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The cosine window: sin(π(n + 1/2) / (N + 1))."""
    return make_window("cosine", M, sym, options)


def exponential(
    M: int,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    **options: Unpack[WindowOptions],
) -> Any:
    """The exponential window: exp(-|n - center| / tau).

    `center` is N / 2 by default, and can be set only if the window is periodic.

    Examples:
        >>> exponential(4, tau=0.5)
        tensor([0.0498, 0.3679, 0.3679, 0.0498])
    """
    return make_window("exponential", M, sym, options, center, tau)


def flattop(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """A five-term cosine sum with a flat main lobe, for measuring amplitudes."""
    return make_window("flattop", M, sym, options)


def gaussian(M: int, std: float = 1.0, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Gaussian window: exp(-((n - N / 2) / std)² / 2)."""
    return make_window("gaussian", M, sym, options, std)


def general_cosine(
    M: int, a: Sequence[float], sym: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """A sum of cosines: Σ a[k]·cos(πk(2n / N - 1))."""
    return make_window("general_cosine", M, sym, options, a)


def general_gaussian(
    M: int, p: float, sig: float, sym: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """The generalised Gaussian window: exp(-|(n - N / 2) / sig|^(2p) / 2)."""
    return make_window("general_gaussian", M, sym, options, p, sig)


def general_hamming(
    M: int, alpha: float = 0.54, sym: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """The generalised Hamming window: alpha - (1 - alpha)·cos(2πn / N)."""
    return make_window("general_hamming", M, sym, options, alpha)


def hamming(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Hamming window: 0.54 - 0.46·cos(2πn / N)."""
    return make_window("hamming", M, sym, options)


def hann(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Hann window: sin²(πn / N).

    Examples:
        >>> hann(5)
        tensor([0.0000, 0.5000, 1.0000, 0.5000, 0.0000])
    """
    return make_window("hann", M, sym, options)


def kaiser(M: int, beta: float = 12.0, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Kaiser window: I0(beta·√(1 - (2n / N - 1)²)) / I0(beta). It is finite for any beta."""
    return make_window("kaiser", M, sym, options, beta)


def kaiser_bessel_derived(
    M: int, beta: float, sym: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """The root of a Kaiser window's running sum, for the MDCT. It must be symmetric, and M even."""
    length = 0 if 0 < as_finite(M, "M") < 1 else M  # SciPy allows these fractions, here alone
    return make_window("kaiser_bessel_derived", length, sym, options, beta)


def lanczos(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The Lanczos window: sinc(2n / N - 1)."""
    return make_window("lanczos", M, sym, options)


def nuttall(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """Nuttall's four-term cosine sum with the lowest side lobes."""
    return make_window("nuttall", M, sym, options)


def parzen(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """The cubic B-spline."""
    return make_window("parzen", M, sym, options)


def taylor(
    M: int,
    nbar: int = 4,
    sll: float = 30,
    norm: bool = True,
    sym: bool = True,
    **options: Unpack[WindowOptions],
) -> Any:
    """A window with `nbar` nearly equal side lobes, `sll` dB down. With `norm`, its centre is 1."""
    return make_window("taylor", M, sym, options, nbar, sll, norm)


def triang(M: int, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """A triangle whose ends are above zero."""
    return make_window("triang", M, sym, options)


def tukey(M: int, alpha: float = 0.5, sym: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """A flat window, with the share `alpha` of its length in two cosine tapers."""
    return make_window("tukey", M, sym, options, alpha)


def bartlett_window(
    window_length: int, periodic: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """`windows.bartlett` with torch's signature, and so periodic by default."""
    return make_window("bartlett", window_length, not as_flag(periodic, "periodic"), options)


def blackman_window(
    window_length: int, periodic: bool = True, **options: Unpack[WindowOptions]
) -> Any:
    """`windows.blackman` with torch's signature, and so periodic by default."""
    return make_window("blackman", window_length, not as_flag(periodic, "periodic"), options)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[WindowOptions],
) -> Any:
    """The Hamming window with torch's signature: alpha - beta·cos(2πn / N)."""
    return make_window(
        "general_cosine", window_length, not as_flag(periodic, "periodic"), options, (alpha, beta)
    )


def hann_window(window_length: int, periodic: bool = True, **options: Unpack[WindowOptions]) -> Any:
    """`windows.hann` with torch's signature, and so periodic by default."""
    return make_window("hann", window_length, not as_flag(periodic, "periodic"), options)


def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[WindowOptions]
) -> Any:
    """`windows.kaiser` with torch's signature, and so periodic by default."""
    return make_window("kaiser", window_length, not as_flag(periodic, "periodic"), options, beta)
