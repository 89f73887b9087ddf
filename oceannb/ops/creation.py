"""The functions that create tensors, with torch's signatures and default dtypes."""

from typing import Any, Unpack

import numpy as np

from ..core import dtypes, forks
from ..core.arguments import as_count, as_finite, as_integer, as_number
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.layouts import layout_of
from ..core.shapes import Shape, as_shape, unpacked
from ..distributions.draws import draw_of
from ..distributions.indices import PERMUTATION, whole_numbers
from ..engine.allocation import allocate
from ..engine.arrays import find_view
from ..engine.calls import copy_view
from ..engine.generator import Generator, default_generator
from ..engine.keys import check_generator
from ..engine.recipes import Constant, Recipe, fill
from ..fillers import patterns, ranges
from ..tensors.outputs import Options, output
from ..tensors.tensor import Tensor

_UNIFORM, _NORMAL = draw_of("uniform", 0, 1), draw_of("normal", 0, 1)
_ONE, _EYE = Constant(1), patterns.eye(0)
_DTYPE_OF = {
    bool: dtypes.bool_,
    int: dtypes.int64,
    float: dtypes.float32,
    complex: dtypes.complex64,
}


def _shape(sizes: tuple[Any, ...], size: Any) -> Shape:
    """Return the shape that was given either by position or as `size=`."""
    has_sizes, has_keyword = bool(sizes), size is not None
    if has_sizes == has_keyword:
        raise TypeError("give the size once: as integers, as a sequence, or as size=")
    return as_shape(unpacked(sizes) if sizes else size, "size")


def _filled(recipe: Recipe, shape: Shape, default: DType, options: Options) -> Tensor:
    result = output(shape, default, **options)
    fill(recipe, result._view)
    return result


def _like(array: Any, options: Options) -> tuple[Shape, Options]:
    """Return an array's shape, and the options with its dtype, layout and device as defaults."""
    bare = np.asarray(array) if isinstance(array, np.ndarray) else array  # a mask hides no shape
    view = find_view(bare, for_reading=True)
    if view is None:
        raise TypeError(f"expected an array to imitate, not {type(array).__name__}")
    inherited = {
        "dtype": dtypes.native(view.dtype),
        "layout": layout_of(view.shape, view.strides, view.dtype.itemsize),
        "device": view.device,
    }
    merged: Any = inherited | {name: value for name, value in options.items() if value is not None}
    return view.shape, merged


def _drawn(recipe: Recipe, result: Tensor, generator: Any) -> Tensor:
    if generator is not None:
        check_generator(generator)
    fill(recipe, result._view, None, generator)
    return result


def _rand_or_randn(recipe: Recipe, shape: Shape, generator: Any, options: Options) -> Tensor:
    """Carry out `rand` or `randn`. Only these two follow a generator that is set to MT19937."""
    result = output(shape, dtypes.float32, **options)
    source = default_generator if generator is None else generator
    twister = source._current_state().twister if isinstance(source, Generator) else None
    # Only `randn` has a complex form, and only with Philox.
    if recipe is _UNIFORM or twister or result.dtype.kind != "c":
        dtypes.require_float(result.dtype, "rand" if recipe is _UNIFORM else "randn")
    if twister is None:
        return _drawn(recipe, result, generator)
    drawn = allocate(shape, result.dtype)
    draw_into = twister.rand if recipe is _UNIFORM else twister.randn
    with forks.state_lock:
        draw_into(drawn.as_ndarray().reshape(-1))
    copy_view(result._view, drawn)
    return result


@entry
def empty(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor whose memory is not initialised."""
    return output(_shape(sizes, size), dtypes.float32, **options)


@entry
def zeros(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of zeros."""
    if options.get("out") is not None:
        return _filled(patterns.ZERO, _shape(sizes, size), dtypes.float32, options)
    return output(_shape(sizes, size), dtypes.float32, True, **options)  # allocated as zeros


@entry
def ones(*sizes: Any, size: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of ones."""
    return _filled(_ONE, _shape(sizes, size), dtypes.float32, options)


@entry
def full(size: Any, fill_value: complex, **options: Unpack[Options]) -> Tensor:
    """Return a tensor of one value, whose type sets the default dtype."""
    value = as_number(fill_value, "fill_value")
    return _filled(Constant(value), as_shape(size, "size"), _DTYPE_OF[type(value)], options)


@entry
def rand(
    *sizes: Any, size: Any = None, generator: Any = None, **options: Unpack[Options]
) -> Tensor:
    """Return values that are uniform in [0, 1), from the generator's next stream."""
    return _rand_or_randn(_UNIFORM, _shape(sizes, size), generator, options)


@entry
def randn(
    *sizes: Any, size: Any = None, generator: Any = None, **options: Unpack[Options]
) -> Tensor:
    """Return standard normal values, from the generator's next stream."""
    return _rand_or_randn(_NORMAL, _shape(sizes, size), generator, options)


def _randint_recipe(bounds: list[Any]) -> Recipe:
    if len(bounds) not in (1, 2):
        raise TypeError("give high, or low and high")
    low, high = bounds if len(bounds) == 2 else (0, bounds[0])
    return whole_numbers(as_integer(low, "low"), as_integer(high, "high"))


@entry
def randint(
    low: int | None = None,
    high: Any = None,
    size: Any = None,
    *,
    generator: Any = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return integers in [low, high), as `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        if not isinstance(high, tuple | list):
            raise TypeError("randint needs a size")
        high, size = None, high
    recipe = _randint_recipe([bound for bound in (low, high) if bound is not None])
    result = output(as_shape(size, "size"), dtypes.int64, **options)
    return _drawn(recipe, result, generator)


@entry
def randperm(n: int, *, generator: Any = None, **options: Unpack[Options]) -> Tensor:
    """Return the integers below `n` in a random order, from the generator's next stream."""
    result = output(as_shape(as_count(n, "n")), dtypes.int64, **options)
    return _drawn(PERMUTATION, result, generator)


@entry
def arange(
    start: float | None = None,
    end: float | None = None,
    step: float = 1,
    **options: Unpack[Options],
) -> Tensor:
    """Return each `start + i * step` that is short of `end`. A single argument is `end`.

    Examples:
        >>> arange(1, 1.6, 0.1).shape
        (6,)
    """
    if end is None:
        start, end = 0, start
    elif start is None:
        start = 0
    numbers = as_finite(start, "start"), as_finite(end, "end"), as_finite(step, "step")
    default = dtypes.int64 if all(isinstance(x, int) for x in numbers) else dtypes.float32
    first, stop, step = numbers
    shape = as_shape(ranges.range_length(first, stop, step), "the range's shape")
    return _filled(ranges.arange(first, step), shape, default, options)


@entry
def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """Return `steps` evenly spaced values, with both ends exact."""
    shape = as_shape(as_count(steps, "steps"))
    return _filled(ranges.linspace(start, end), shape, dtypes.float32, options)


@entry
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Return an n by m matrix with ones on its diagonal."""
    shape = as_shape((n, n if m is None else m))
    if options.get("out") is not None:
        return _filled(_EYE, shape, dtypes.float32, options)
    result = output(shape, dtypes.float32, True, **options)  # fresh pages are zero already
    diagonal = result._view.restrided((min(shape),), (sum(result._view.strides),))
    fill(_ONE, diagonal)
    return result


@entry
def empty_like(input: Any, **options: Unpack[Options]) -> Tensor:
    """Call `empty` with an array's shape, dtype, layout and device."""
    shape, options = _like(input, options)
    return empty(shape, **options)


@entry
def zeros_like(input: Any, **options: Unpack[Options]) -> Tensor:
    """Call `zeros` with an array's shape, dtype, layout and device."""
    shape, options = _like(input, options)
    return zeros(shape, **options)


@entry
def ones_like(input: Any, **options: Unpack[Options]) -> Tensor:
    """Call `ones` with an array's shape, dtype, layout and device."""
    return full_like(input, 1, **options)


@entry
def full_like(input: Any, fill_value: complex, **options: Unpack[Options]) -> Tensor:
    """Call `full` with an array's shape, dtype, layout and device."""
    shape, options = _like(input, options)
    return full(shape, fill_value, **options)


@entry
def rand_like(input: Any, *, generator: Any = None, **options: Unpack[Options]) -> Tensor:
    """Call `rand` with an array's shape, dtype, layout and device."""
    shape, options = _like(input, options)
    return rand(shape, generator=generator, **options)


@entry
def randn_like(input: Any, *, generator: Any = None, **options: Unpack[Options]) -> Tensor:
    """Call `randn` with an array's shape, dtype, layout and device."""
    shape, options = _like(input, options)
    return randn(shape, generator=generator, **options)


@entry
def randint_like(
    input: Any,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Any = None,
    **options: Unpack[Options],
) -> Tensor:
    """Call `randint` with an array's shape, dtype, layout and device."""
    shape, options = _like(input, options)
    return randint(low, high, shape, generator=generator, **options)
