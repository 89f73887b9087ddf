"""`python -m oceannb compile`: puts the usual kernels in the cache, by making the usual calls."""

import functools
import importlib.util
import inspect
import itertools
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import oceannb as onb

from .backends.cpu import pool, tbb
from .backends.cpu.planner import SIZE_CLASSES
from .backends.kernel_files import folders
from .core.dtypes import as_dtype
from .distributions.draws import Draw
from .random.methods import INSTALLED
from .random.recipes import METHODS
from .windows.kinds import KINDS, REQUIRED

_FLOATS = "float32", "float64", "bfloat16", "float16"
_DTYPES = *_FLOATS, "int64", "int32", "uint8", "bool"
_MOST_WORKERS = 8  # each may import torch
_NUMBERS = 0.3, 0.9, 3, 30, 5000  # on both sides of every usual switch between samplers
_FEW, _MANY = 20, 5000


def _lengths(dtype: Any) -> list[int]:
    """One for each kernel that a length can choose."""
    return [1, 5, *(size // as_dtype(dtype).itemsize for size in SIZE_CLASSES)]


def _helpers() -> None:
    pool.kernels(), tbb.driver_here()
    onb.concatenate([np.zeros(length) for length in range(1, 99)])


def _examples(method: str) -> list[tuple[Any, ...]]:
    """Parameters for each of a method's samplers."""
    row, found = METHODS[method], dict[Any, tuple[Any, ...]]()
    for values in itertools.product(_NUMBERS, repeat=len(row.parameters)):
        try:
            Draw(row, values)
        except ValueError:
            continue
        found.setdefault(row.cases(*values) if row.cases else (), values)
    count = list(inspect.signature(INSTALLED[method].plain).parameters).index("size") - 1
    return [values[:count] for values in found.values()]


def _by_both_ways(method: str, *arguments: Any, **keywords: Any) -> None:
    """A program's first calls go through the Python method, and later ones the compiled one."""
    installed = INSTALLED[method]
    installed.compile()
    for call in (installed.plain, installed.function):
        call(onb.random.default_rng(0), *arguments, **keywords)


def _elementwise(method: str) -> None:
    examples = [(0, 99)] if method == "integers" else _examples(method)
    has_dtype = "dtype" in inspect.signature(INSTALLED[method].plain).parameters
    narrow = ["int32" if method == "integers" else "float32"] if has_dtype else []
    for options in [{}, *({"dtype": dtype} for dtype in narrow)]:
        for values, size in itertools.product(examples, (None, _FEW, _MANY, 10**7)):
            _by_both_ways(method, *values, size=size, **options)
    if method == "integers":
        examples.append((0, 2**40))
        for size in (None, _FEW, _MANY):
            _by_both_ways(method, *examples[-1], size=size)
    # Arrays that need one sampler, and arrays that need all.
    for group, size in itertools.product([*zip(examples), examples], (1, _FEW, _MANY)):
        arrays = [np.resize(column, size) for column in zip(*group, strict=True)]
        for varies in itertools.product((False, True), repeat=len(arrays)):
            given = [x if is_array else x[0] for x, is_array in zip(arrays, varies, strict=True)]
            try:
                _by_both_ways(method, *given)
            except ValueError:  # one example's scalar need not suit another's array
                continue


def _orders_and_rows() -> None:
    for size in (None, _FEW, _MANY, 10**6):
        items = np.linspace(0.1, 9, size or 5)
        chances = items / items.sum()
        for replace, p in itertools.product((True, False), (None, chances)):
            _by_both_ways("choice", items, size, replace, p)
        for method in ("permutation", "shuffle", "permuted"):
            _by_both_ways(method, items)
        _by_both_ways("permutation", items.size)
        for scale in (0.1, 3, 5000):
            _by_both_ways("dirichlet", np.arange(1, 4) * scale, size)
            _by_both_ways("multinomial", int(scale * 9), [0.001, 0.4, 0.599], size)
            colors = (np.arange(1, 4) * scale * 9).astype(int)
            _by_both_ways("multivariate_hypergeometric", colors, colors[1], size)


def _casts(dtype: str) -> None:
    for length in _lengths(dtype):
        target = onb.full(length, 1, dtype=dtype)
        for source in _DTYPES:
            onb.copy(target, onb.zeros(length, dtype=source))


def _window(name: str) -> None:
    usual = {"a": (0.5, 0.5), "alpha": 0.5, "at": 80, "NW": 3}
    given = [usual.get(p.name, 8) for p in KINDS[name].parameters if p.default is REQUIRED]
    is_derived = name == "kaiser_bessel_derived"
    for length, dtype in itertools.product((16, 100, 256, 400, 512, 1024, 4096), _FLOATS[:2]):
        for sym in (True,) if is_derived else (True, False):
            onb.get_window((name, *given), length, not sym, dtype=dtype)


def _patched(dtype: str) -> None:
    import torch
    from torch.distributions import Dirichlet, Gamma

    with onb.patch_torch():
        for length in (1, _MANY, _lengths(dtype)[-1]):
            x = torch.empty(length, dtype=getattr(torch, dtype))
            x.normal_(), x.uniform_(), x.exponential_(), x.log_normal_(), x.cauchy_()
            x.geometric_(0.5), x.bernoulli_(0.5), x.random_(9)
            torch.randint(9, (length,)), torch.randperm(length)
            torch.empty(length, dtype=torch.bool).bernoulli_(0.5)
        for low, high in ((0.1, 0.9), (2, 9), (99, 999), (0.1, 999)) * (dtype in _FLOATS[:2]):
            x = torch.linspace(low, high, 64 * 64, dtype=getattr(torch, dtype)).view(64, 64)
            torch.poisson(x), Gamma(x, 1).sample(), Dirichlet(x).sample()
            torch.bernoulli(x / 1000), torch.binomial(x.ceil(), x / 1000), torch.normal(x, x)
            torch.multinomial(x, 1), torch.multinomial(x, 9), torch.multinomial(x, 9, True)


def _deferred(dtype: str) -> None:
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


def _jobs() -> Iterator[Callable[[], None]]:
    yield from (_helpers, _orders_and_rows)
    yield from (functools.partial(_elementwise, method) for method in ("integers", *METHODS))
    if importlib.util.find_spec("torch"):
        yield from (functools.partial(job, x) for job in (_patched, _deferred) for x in _FLOATS)
    yield from (functools.partial(_casts, dtype) for dtype in _DTYPES)
    yield from (functools.partial(_window, name) for name in KINDS)


def compile_ahead() -> Path:
    """Gives the cache's folder."""
    folder = folders().writable
    if folder is None:
        raise SystemExit("no folder for kernels can be written; set NUMBA_CACHE_DIR to one")
    workers = min(onb.get_num_threads(), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as executor:
        futures = [executor.submit(job) for job in _jobs()]
        try:
            for future in tqdm(as_completed(futures), "compiling", len(futures), unit="job"):
                future.result()
        finally:
            executor.shutdown(cancel_futures=True)
    return folder
