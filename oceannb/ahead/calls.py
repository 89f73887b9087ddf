"""The calls whose kernels are compiled ahead of time.

Each `_compile_` function makes example calls, only for the kernels that they cause to be compiled
and stored. A *job* is such a function with its arguments. A `method` is the name of one of
`random.Generator`'s.
"""

import inspect
import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

import oceannb as onb

from ..backends.cpu import pool, tbb
from ..backends.cpu.loading import load
from ..backends.cpu.planner import SIZE_CLASSES
from ..backends.cpu.step_kinds import GROUP_BYTES, Join, Split, Squares, kernel_for
from ..core.dtypes import as_dtype
from ..distributions.draws import Draw
from ..engine.calls import prepare
from ..random.methods import INSTALLED
from ..random.recipes import METHODS
from ..torch.quick import PROGRAMS
from ..windows.kinds import KINDS, REQUIRED

Job = Callable[[], None]

_WIDE_FLOATS = "float32", "float64"
_FLOATS = *_WIDE_FLOATS, "bfloat16", "float16"
_DTYPES = *_FLOATS, "int64", "int32", "uint8", "bool"
_PARAMETER_VALUES = 0.3, 0.9, 3, 30, 5000  # on both sides of every usual switch between samplers
_FEW, _MANY = 20, 5000
_SIZES = None, _FEW, _MANY
_ITEMSIZES = 1, 2, 4, 8
# The most used methods. The commonest are also often given arrays of parameters.
_COMMONEST = "integers", "normal", "uniform", "poisson", "binomial", "exponential"
_COMMON = """
    random standard_normal standard_exponential standard_gamma lognormal chisquare standard_t
    gamma beta standard_cauchy geometric laplace logistic
""".split()  # noqa: SIM905


def _lengths(dtype: Any) -> list[int]:
    """Return a length for each kernel that a flat call may choose by its size, in rising order."""
    return [1, 5, *(size // as_dtype(dtype).itemsize for size in SIZE_CLASSES)]


def _compile_support_kernels() -> None:
    """Compile the kernels that have no formula."""
    pool.kernels()
    tbb.driver()
    onb.concatenate([np.zeros(length) for length in range(1, 99)])
    for source in ("weights.build_alias_table", "slepian.narrow_bracket", "slepian.shoot"):
        load(source)
    load("nests.walk_nest")


def _compile_transposers(size: int, most_channels: int) -> None:
    """Compile the kernels that transpose items of `size` bytes, or split and join channels."""
    ways = (False, False), (False, True), (True, False)
    for stacked, (follows_stores, reads_on) in itertools.product((1, 2, 4), ways):
        if stacked < 4 or (follows_stores and size == 4):
            kernel_for(Squares(size, stacked, follows_stores, reads_on))
    most_in_a_group = max(GROUP_BYTES // size - 1, 4)
    for channels in range(2, min(most_in_a_group, most_channels) + 1):
        kernel_for(Split(size, channels))
        kernel_for(Join(size, channels))


def _compile_plain_copies(dtype: str) -> None:
    """Compile constant fills, and copies that change no value."""
    for length in _lengths(dtype):
        onb.copy(onb.empty(length, dtype=dtype), onb.full(length, 1, dtype=dtype))
    for side in (100, 1000):
        onb.zeros(side, side, dtype=dtype).T.contiguous()


def _parameter_names(method: str) -> list[str]:
    return list(inspect.signature(INSTALLED[method].python_method).parameters)


def _sampler_examples(method: str) -> list[tuple[Any, ...]]:
    """Return a tuple of valid parameters for each of a method's samplers."""
    row = METHODS[method]
    found: dict[Any, tuple[Any, ...]] = {}
    for values in itertools.product(_PARAMETER_VALUES, repeat=len(row.parameters)):
        try:
            Draw(row, values)
        except ValueError:
            continue
        cases = row.cases(*values) if row.cases else ()
        found.setdefault(cases, values)
    count = _parameter_names(method).index("size") - 1  # those between `self` and `size`
    return [values[:count] for values in found.values()]


def _draw(method: str, *arguments: Any, **keywords: Any) -> None:
    getattr(onb.random.default_rng(0), method)(*arguments, **keywords)


def _example_parameters(method: str) -> list[tuple[Any, ...]]:
    return [(0, 99), (0, 2**40)] if method == "integers" else _sampler_examples(method)


def _compile_scalar_draws(method: str, sizes: Iterable[int | None] = _SIZES) -> None:
    """Compile a method's draws with scalar parameters, in its default dtype."""
    for values, size in itertools.product(_example_parameters(method), sizes):
        _draw(method, *values, size=size)


def _compile_narrow_draws(method: str, sizes: Iterable[int | None] = _SIZES) -> None:
    """Compile a method's draws in int32 or float32, if it takes a dtype."""
    if method == "integers":
        for size in sizes:
            _draw(method, 0, 99, size, "int32")
    elif "dtype" in _parameter_names(method):
        for values, size in itertools.product(_sampler_examples(method), sizes):
            _draw(method, *values, size=size, dtype="float32")


def _compile_array_draws(method: str, sizes: Iterable[int] = (_FEW, _MANY)) -> None:
    """Compile a method's draws with arrays of parameters.

    Some of the arrays need only one sampler, and others need all.
    """
    examples = _example_parameters(method)
    groups = [[example] for example in examples] + [examples]
    for group, size in itertools.product(groups, sizes):
        arrays = [np.resize(column, size) for column in zip(*group, strict=True)]
        # Each mixture of scalars and arrays has its own kernel. Two arrays among three parameters
        # are rare, so only one array, or all arrays, are compiled.
        mixtures = itertools.product((False, True), repeat=len(arrays))
        for varies in mixtures:
            if varies.count(True) not in (1, len(arrays)):
                continue
            arguments = [
                x if is_array else x[0] for x, is_array in zip(arrays, varies, strict=True)
            ]
            try:
                _draw(method, *arguments)
            except ValueError:  # one example's scalar need not suit another's array
                continue


def _compile_gamma_arrays() -> None:
    """Compile gammas with an array of shapes. Those with only an array of scales are rare."""
    for shapes in ([3, 30], [0.3, 30]):
        for scale in (1, np.ones(_MANY)):
            _draw("gamma", np.resize(shapes, _MANY), scale)


def _compile_library_draws() -> None:
    """Compile what SciPy draws as it is imported, and how scikit-learn draws its seeds."""
    _draw("integers", 0, 99, endpoint=True)
    for dtype in ("uint32", "uint64"):
        _draw("integers", 2**32 - 1, dtype=dtype)


def _compile_large_draws(method: str) -> None:
    """Compile draws of millions of values, which the compiled method leaves to the Python one.

    The larger size uses streaming stores.
    """
    sizes = 2_200_000, 10**7
    _compile_scalar_draws(method, sizes)
    _compile_narrow_draws(method, sizes)


def _compile_choices_and_shuffles() -> None:
    for size in _SIZES:
        items = np.linspace(0.1, 9, size or 300)
        for replace, p in itertools.product((True, False), (None, items / items.sum())):
            _draw("choice", items, size, replace, p)
        for method in ("permutation", "shuffle", "permuted"):
            _draw(method, items)
    _draw("choice", _MANY, _FEW, False)
    # The compiled method leaves these to the Python one.
    _draw("shuffle", np.arange(_MANY).reshape(2, -1), axis=1)
    _draw("shuffle", np.arange(_MANY).reshape(-1, 2).T, axis=1)


def _compile_vector_draws(method: str) -> None:
    """Compile a method that draws a vector for each sample, such as `dirichlet`."""
    for size, scale in itertools.product((None, 5, _MANY), (0.1, 3, 5000)):
        colors = (np.arange(1, 4) * scale * 9).astype(int)
        arguments: dict[str, list[Any]] = {
            "dirichlet": [np.arange(1, 4) * scale],
            "multinomial": [int(scale * 9), [0.001, 0.4, 0.599]],
            "multivariate_hypergeometric": [colors, colors[1]],
        }
        _draw(method, *arguments[method], size)


def _compile_weight_fills(dtype: str) -> None:
    """Compile the draws that initialise a model, by a filler or by `patch_torch`, without torch."""
    for length in (_MANY, _lengths(dtype)[-1]):
        target = np.empty(length, as_dtype(dtype))
        onb.Filler.normal().fill(target)
        onb.Filler.uniform(-1, 1).fill(target)
        for name in ("normal_.default", "uniform_.default", "bernoulli_.float"):
            programs_for = PROGRAMS[name][0]
            make_program = programs_for(target.dtype)
            program = make_program()
            assert program
            prepare(program, target)


def _compile_casts(dtype: str) -> None:
    """Compile copies to `dtype` from each of the common dtypes."""
    for length in _lengths(dtype):
        target = onb.full(length, 1, dtype=dtype)
        for source in _DTYPES:
            onb.copy(target, onb.zeros(length, dtype=source))


def _compile_window(name: str) -> None:
    window = KINDS[name]
    examples = {"a": (0.5, 0.5), "alpha": 0.5, "at": 80, "NW": 3}
    arguments = [examples.get(p.name, 8) for p in window.parameters if p.default is REQUIRED]
    has_periodic_form = name != "kaiser_bessel_derived"
    forms = (False, True) if has_periodic_form else (False,)
    for length, dtype in itertools.product((16, 256, 400, 512, 1024, 1 << 18), _WIDE_FLOATS):
        length = length if window.pointwise else min(length, 4096)
        for is_periodic in forms:
            onb.get_window((name, *arguments), length, is_periodic, dtype=dtype)


def _compile_patched_torch(dtype: str) -> None:
    """Compile torch's random functions under `patch_torch`."""
    import torch
    from torch.distributions import Dirichlet, Gamma

    with onb.patch_torch():
        for length in (1, _MANY, _lengths(dtype)[-1]):
            x = torch.empty(length, dtype=getattr(torch, dtype))
            x.normal_()
            x.uniform_()
            x.exponential_()
            x.log_normal_()
            x.cauchy_()
            x.geometric_(0.5)
            x.bernoulli_(0.5)
            x.random_(9)
            torch.randint(9, (length,))
            torch.randperm(length)
            torch.empty(length, dtype=torch.bool).bernoulli_(0.5)
        if dtype not in _WIDE_FLOATS:
            return
        for low, high in ((0.1, 0.9), (2, 9), (99, 999), (0.1, 999)):
            x = torch.linspace(low, high, 64 * 64, dtype=getattr(torch, dtype)).view(64, 64)
            torch.poisson(x)
            Gamma(x, 1).sample()
            Dirichlet(x).sample()
            torch.bernoulli(x / 1000)
            torch.binomial(x.ceil(), x / 1000)
            torch.normal(x, x)
            torch.multinomial(x, 1)
            torch.multinomial(x, 9)
            torch.multinomial(x, 9, replacement=True)


def _compile_deferred_model(dtype: str) -> None:
    """Compile what it takes to materialise a deferred model of common layers."""
    import torch
    from torch import nn

    def build() -> Any:
        options = {"dtype": getattr(torch, dtype)}
        layers = [nn.Embedding(rows, 1024, 0, **options) for rows in (64, 20_000)]
        layers += [nn.Linear(1024, rows, **options) for rows in (64, 20_000)]
        layers += [nn.LayerNorm(100_000, **options), nn.Conv2d(64, 64, 3, **options)]
        nn.init.trunc_normal_(layers[-1].weight, std=0.02)
        return nn.ModuleList(layers)

    onb.materialize(onb.deferred_init(build))


def usual_jobs() -> list[Job]:
    """Return the jobs for the kernels that an install has by default.

    The longest come first, so that the workers finish together.
    """
    jobs: list[Job] = [_compile_choices_and_shuffles]
    jobs += [partial(_compile_vector_draws, method) for method in ("multinomial", "dirichlet")]
    jobs += [_compile_support_kernels]
    jobs += [partial(_compile_scalar_draws, method) for method in (*_COMMONEST, *_COMMON)]
    jobs += [_compile_gamma_arrays]
    jobs += [partial(_compile_array_draws, method) for method in _COMMONEST]
    jobs += [_compile_library_draws]
    for method in ("random", "standard_normal", "integers"):
        jobs += [partial(_compile_narrow_draws, method), partial(_compile_large_draws, method)]
    jobs += [partial(_compile_large_draws, method) for method in ("normal", "uniform")]
    jobs += [partial(_compile_weight_fills, dtype) for dtype in (*_WIDE_FLOATS, "bfloat16")]
    jobs += [partial(_compile_plain_copies, dtype) for dtype in ("float32", "float64", "int64")]
    return jobs + [partial(_compile_transposers, size, 4) for size in _ITEMSIZES]


def _compile_legacy_draws(size: int | None) -> None:
    """Compile the methods of `RandomState` that have a kernel of their own."""
    state = onb.random.RandomState(0)
    state.hypergeometric(9, 9, 9, size)
    state.bytes(4 * (size or 1))


def _random_jobs() -> list[Job]:
    jobs: list[Job] = [partial(_compile_vector_draws, "multivariate_hypergeometric")]
    jobs += [partial(_compile_legacy_draws, size) for size in _SIZES]
    calls = _compile_scalar_draws, _compile_narrow_draws, _compile_array_draws, _compile_large_draws
    return jobs + [partial(call, method) for method in ("integers", *METHODS) for call in calls]


def _torch_jobs() -> list[Job]:
    jobs = _compile_weight_fills, _compile_patched_torch, _compile_deferred_model
    return [partial(job, dtype) for job in jobs for dtype in _FLOATS]


def _copy_jobs() -> list[Job]:
    jobs: list[Job] = [partial(_compile_casts, dtype) for dtype in _DTYPES]
    jobs += [partial(_compile_plain_copies, dtype) for dtype in _DTYPES]
    return jobs + [partial(_compile_transposers, size, GROUP_BYTES) for size in _ITEMSIZES]


def _window_jobs() -> list[Job]:
    return [partial(_compile_window, name) for name in KINDS]


GROUPS: dict[str, Callable[[], list[Job]]] = {
    "random": _random_jobs,
    "torch": _torch_jobs,
    "copies": _copy_jobs,
    "windows": _window_jobs,
}


def jobs_of(groups: Iterable[str]) -> list[Job]:
    """Return the jobs of these groups, after the usual jobs, whose kernels an install may lack."""
    return usual_jobs() + [job for group in groups for job in GROUPS[group]()]
