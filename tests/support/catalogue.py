"""An example of every kind of filler and every window, made from the package's own lists."""

import functools
import hashlib
import inspect
import json
from pathlib import Path

import numpy as np

import oceannb as onb
from oceannb.core.dtypes import float64
from oceannb.distributions import rows
from oceannb.engine.calls import run
from oceannb.formulas import lenient
from oceannb.formulas.formula import Formula, Operand, Program
from oceannb.windows.kinds import KINDS, REQUIRED

from .arrays import host

SHAPE = (20, 48)


def ripple(index, period, height):
    return (index % period) * height


def looked_up(index, table):
    return table[index % len(table), index % table.shape[1]]


# A value for each parameter that has no default, by its name.
_SAMPLES = {
    "value": 1.5, "p": 0.3, "start": -2, "stop": 7, "spec": "hann", "f": ripple, "sig": 9.0,
    "source": np.arange(48) / 7, "receptive_field": 2, "width": 5, "height": 4, "at": 80,
    "NW": 2.5, "std": 7.0, "a": (0.4, 0.5, 0.1), "alpha": 0.6, "beta": 8.0,
}  # fmt: skip


_FILLER_SAMPLES = _SAMPLES | {
    "shape": 2.5, "a": 2, "b": 5, "df": 7, "dfnum": 5, "dfden": 9, "left": -1, "mode": 0.5,
    "right": 3, "n": 20, "weights": [1, 0, 3, 0.5, 2], "nonc": 3, "mu": 2, "kappa": 4,
    "mean": 2, "scale": 3, "ngood": 30, "nbad": 20, "nsample": 35,
}  # fmt: skip


def _plain(kind):
    parameters = inspect.signature(getattr(onb.Filler, kind)).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.name in _FILLER_SAMPLES]
    args = {name: _FILLER_SAMPLES[name] for name in required}
    return onb.Filler.create(kind, args=args | ({"params": (7, 0.25)} if "f" in args else {}))


def _window(name):
    values = [
        _SAMPLES[p.name] if p.default is REQUIRED else p.default for p in KINDS[name].parameters
    ]
    return onb.Filler.window((name, *values))


F = onb.Filler
_RISING = np.arange(48) / 47
# Of 1e18 and 1e9, to `_RISING`. They are stored since the last bit of a power differs by platform.
_POWERS = np.array(json.loads((Path(__file__).parents[1] / "stored/far_vonmises.json").read_text()))
_BOTH = ("float32", "float64")
_NARROW = ("bfloat16", "float16", "float8_e4m3fn", "float8_e5m2")
_UNPINNED = ("empty", "orthogonal")  # the latter's bits are LAPACK's
_cases = {kind.value: (_plain(kind), _BOTH) for kind in onb.FillerType if kind not in _UNPINNED}
_cases |= {f"window {name}": (_window(name), ("float64",)) for name in KINDS}
# Parameters and dtypes that take another formula, or another store.
_cases |= {
    "narrow normal": (F.normal(1, 2), _NARROW),
    "scaled uniform": (F.uniform(-0.1, 0.1), _BOTH + _NARROW),
    "widest uniform": (F.uniform(-3e38, 3e38), ("float32",)),
    "small integers": (F.uniform(-3, 100), ("int8", "int16", "int32", "int64")),
    "coin": (F.uniform(0, 2), ("bool",)),
    "large integers": (F.uniform(5, 10**18), ("uint64",)),
    "all integers": (F.uniform(-(2**63), 2**63), ("int64",)),
    "bernoulli mask": (F.bernoulli(0.5), ("bool",)),
    "rare bernoulli": (F.bernoulli(1 - 1e-5), ("uint8",)),
    "narrow truncation": (F.truncated_normal(0, 1, 1, 1.01), ("float32",)),
    "open truncation": (F.truncated_normal(0, 1, 2.9, np.inf), _BOTH),
    "far truncation": (F.truncated_normal(1, 2, -90, -80), _BOTH),
    "other constants": (F.constant(1), ("bool", "int16", "complex64", "complex128")),
    "integer arange": (F.arange(-(2**60), 2**50 + 1), ("int64", "float32", "bfloat16")),
    "integer linspace": (F.linspace(0.25, 2**63 - 1), ("int64",)),
    "fixed convolution": (
        F.local_convolution(2, 5, 4, np.arange(16).reshape(4, 2, 2), False),
        ("int32",),
    ),
    "steep kaiser": (F.window(("kaiser", 40)), ("float64",)),
    "long taylor": (F.window(("taylor", 9, 50)), ("float64",)),
    "varying normal": (F.normal(_RISING, np.arange(20)[:, None]), _BOTH),
    "varying uniform": (F.uniform(-1, _RISING), ("bfloat16", "float64", "int8")),
    "varying integers": (F.uniform(0, 2.0 ** np.arange(17, 65)), ("uint64",)),
    "varying bernoulli": (F.bernoulli(_RISING), ("bool",)),
    "tabled function": (F.from_function(looked_up, np.arange(6).reshape(2, 3)), ("int16",)),
    "small gamma": (F.gamma(0.3, 2), _BOTH),
    "small beta": (F.beta(0.2, 0.01), ("float64",)),
    "small f": (F.f(0.5, 3), ("float64",)),
    "small t": (F.student_t(0.5), ("float64", "float16")),
    "large poisson": (F.poisson(1e15), ("int64",)),
    "varying poisson": (F.poisson(_RISING * 300), ("uint8",)),
    "large binomial": (F.binomial(10**6, 0.7), ("int64",)),
    "varying binomial": (F.binomial(200, _RISING), ("int32",)),
    "large negative binomial": (F.negative_binomial(0.5, 0.01), ("int64",)),
    "rare geometric": (F.geometric(1e-18), ("int64",)),
    "mixed noncentral chisquare": (F.noncentral_chisquare(_RISING * 4 + 0.1, 3), ("float64",)),
    "mixed noncentral f": (F.noncentral_f(_RISING * 4 + 0.1, 1.5, 200), ("float64",)),
    "far vonmises": (F.vonmises(*_POWERS), ("float64",)),
    "flat zipf": (F.zipf(1.01), ("int64",)),
    "long logseries": (F.logseries(1 - 1e-15), ("int64",)),
    "large hypergeometric": (F.hypergeometric(10**6, 10**5, 10**4), ("int64",)),
    "varying hypergeometric": (F.hypergeometric(300, 400, np.arange(48) * 14), ("int32",)),
    "complex normal": (F.normal(1, 2), ("complex64", "complex128")),
    "periodic hann": (F.window("hann", sym=False), ("float32", "bfloat16")),
}

CASES = {
    f"{name}, {dtype}": filler.replace(
        dtype=dtype, **({"seed": 7, "stream": "w"} if "seed" in filler.args else {})
    )
    for name, (filler, dtypes) in _cases.items()
    for dtype in dtypes
}


def _source(device, dtype="float32"):
    return F.normal(0, 90, seed=2).new(SHAPE, device=device).to(dtype=dtype)


def _rng():
    return onb.random.default_rng(7)


def _copied(device, dtype, **options):
    return onb.copy(onb.empty(SHAPE, dtype=dtype, device=device), _source(device), **options)


def _from_rows(device, dtype, write):
    """`write` takes a target, and parameters from 0 to 200 of its shape."""
    target = onb.empty(SHAPE, dtype=dtype, device=device)
    write(target._view, onb.tensor(np.outer(range(1, 21), _RISING * 10), device=device)._view)
    return target


def _lenient(function, option, *scalars):
    def write(target, given):
        run(
            Program(Formula(function, option), (Operand(given, float64), *scalars)),
            target,
            None,
            _KEY,
        )

    return write


def _arrivals(target, weights):
    columns = onb.arange(48, device=target.device)._view
    rows.write_arrivals(target, rows.tree_of(weights), columns, None, _KEY)


_KEY = 7, 3
_TORCHS = {
    "gamma": ("float64", _lenient(lenient.standard_gamma, (float64, True))),
    "binomial": ("float32", _lenient(lenient.binomial, (True,), 0.6)),
    "dirichlet": ("float32", lambda out, x: rows.write_dirichlet(out, x, True, None, _KEY)),
    "categories": ("int64", lambda out, x: rows.write_categories(out, rows.tree_of(x), None, _KEY)),
    "arrivals": ("int64", _arrivals),
}

# What else runs a formula. Each takes a device.
CALLS = {
    "frame": lambda device: onb.frame(_source(device), 16, 8, window=onb.hann_window(16)),
    "centred frames": lambda device: onb.frame(
        _source(device, "int16"), 16, 8, window="hann", center=True, dtype="float32"
    ),
    "overlap_add": lambda device: onb.overlap_add(
        _source(device), 20, window="hann", normalize=True
    ),
    "take": lambda device: onb.take(_source(device), [3, -1, 3], 0, dtype="float16"),
    "wrapped take": lambda device: onb.take(_source(device), [43, -21], 0, mode="wrap"),
    "clipped take": lambda device: onb.take(_source(device), [43, -21], 0, mode="clip"),
    "pad": lambda device: onb.pad(_source(device), (3, 50), "reflect"),
    "stack": lambda device: onb.stack(_source(device), 1),
    "NumPy's uniform": lambda device: _rng().uniform(0, _RISING, out=_source(device)),
    "NumPy's exponential": lambda device: _rng().exponential(_RISING, out=_source(device)),
    "NumPy's integers": lambda device: _rng().integers(range(48), 99, out=_source(device, "int8")),
    "dirichlet": lambda device: _rng().dirichlet(_RISING, 20),
    "multinomial": lambda device: _rng().multinomial(999, _RISING / 24, 20),
    "multivariate_hypergeometric": lambda device: _rng().multivariate_hypergeometric(
        [900, 0, 30, 400, 7], 500, 20
    ),
    "permuted": lambda device: _rng().permuted(np.arange(960).reshape(4, 5, 48), axis=1),
    "choice": lambda device: _rng().choice(48, 20, False, _RISING / 24),
    "add_to": lambda device: F.normal(seed=7).add_to(_source(device, "bfloat16"), 9.1),
    "dropout": lambda device: F.bernoulli(0.9, seed=7).multiply_into(_source(device), 1 / 0.9),
    "scaled copy": lambda device: _copied(
        device, "int8", scale=_RISING, shift=3, rounding="nearest"
    ),
    "stochastic bfloat16": lambda device: _copied(
        device, "bfloat16", rounding="stochastic", seed=7
    ),
    "stochastic float8": lambda device: _copied(
        device, "float8_e4m3fn", scale=4, saturate=True, rounding="stochastic", seed=7
    ),
}
CALLS |= {
    f"torch's {name}": functools.partial(_from_rows, dtype=dtype, write=write)
    for name, (dtype, write) in _TORCHS.items()
}

# These go through NumPy's FFT or libm, and are outside the promise of equal bits.
UNPINNED = {f"window {name}, float64" for name, kind in KINDS.items() if not kind.pointwise}


def checksum(tensor):
    return hashlib.sha256(host(tensor).tobytes()).hexdigest()[:16]


def checksums():
    fills = {name: checksum(f.new(SHAPE)) for name, f in CASES.items() if name not in UNPINNED}
    return fills | {name: checksum(call("cpu")) for name, call in CALLS.items()}
