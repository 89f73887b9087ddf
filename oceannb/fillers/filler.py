"""`Filler`: a recipe, its seed, and the ways to apply it."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np

from ..backends import cuda
from ..core.arguments import FORMAT, as_finite, check_format, name_inherited_methods
from ..core.dtypes import (
    NUMPY_DTYPES,
    DType,
    as_dtype,
    is_dtype,
    is_float,
    real_part,
    working_dtype,
)
from ..core.entry import entry, hidden_from_dynamo, in_default_mode, is_default_mode
from ..core.indexing import unbroadcast
from ..core.layouts import as_layout
from ..core.rounding import as_scalar, check_fits
from ..core.seeds import Stream, stream_id
from ..core.shapes import Shape, as_shape
from ..core.view import CPU, Lender, View, view_of
from ..engine import calls
from ..engine.allocation import allocate, as_device
from ..engine.arrays import locate
from ..engine.calls import NO_KEY, run
from ..engine.keys import as_seeding, next_key
from ..engine.recipes import Recipe
from ..formulas import copies
from ..formulas.formula import Formula, Program
from ..tensors.tensor import Tensor, wrap
from . import dask_arrays, kinds, patterns
from .catalogue import Catalogue
from .initialisers import FANS

Target = TypeVar("Target")

_NO_OPTIONS = None, None, 0, None
_new_object = object.__new__  # `Filler.__new__` would parse the short forms of the call


class Filler(Catalogue):
    """An immutable, picklable recipe for the values of a tensor.

    Most are made by the class methods. The call itself has these short forms:

    | Call | Means |
    |---|---|
    | `Filler()` | no values; filling raises |
    | `Filler(x)` | another filler, a constant, zeros of a dtype, or a copy of an array |
    | `Filler(low, high, seed=)` | `uniform` |
    | `Filler(dtype, mean, std, seed=)` | `normal` |

    Examples:
        >>> Filler.uniform(0, 10, seed=1).new(5, "int64")
        tensor([8, 7, 8, 6, 5])
    """

    __module__ = "oceannb"
    __slots__ = ("_key", "_options", "_recipe")
    _recipe: Recipe
    _options: tuple[DType | None, int | None, Stream, Any]  # dtype, seed, stream and generator
    _key: Any  # as `calls.run` takes it: the numbers of a seed and a stream, or else the generator

    def __new__(cls, *args: Any, **options: Any) -> Self:
        if not args:
            return cls._from_recipe(patterns.EMPTY, options)
        first = args[0]
        if isinstance(first, kinds.FillerType):
            return cls.create(*args, **options)
        if len(args) == 1:
            if isinstance(first, cls):
                return first.replace(**options) if options else first
            if isinstance(first, numbers.Number | np.generic):
                return cls.constant(first, **options)  # type: ignore[arg-type]
            if isinstance(first, str) or is_dtype(first):
                return cls.zero(first, **options)
            return cls.copy_of(first, **options)
        make: Callable[..., Self] = cls.uniform
        values = args
        if isinstance(first, str) or is_dtype(first):
            make = cls.normal
            values = args[1:]
            options = {"dtype": first, **options}
        if len(values) not in (2, 3):
            raise TypeError("use Filler(low, high, seed=) or Filler(dtype, mean, std, seed=)")
        seed = {"seed": values[2]} if len(values) == 3 else {}
        return make(*values[:2], **seed, **options)

    @classmethod
    def _from_recipe(cls, recipe: Recipe, options: Any) -> Self:
        filler = _new_object(cls)
        filler._recipe = recipe
        filler._key = None if recipe.random else NO_KEY  # None is the default generator
        filler._options = _NO_OPTIONS
        if options:
            seed = options.get("seed")
            if len(options) == 1 and type(seed) is int and 0 <= seed < 2**64:
                # A valid seed alone is the usual case, and leaves `_set_options` nothing to check.
                filler._options = (None, seed, 0, None)
                filler._key = (seed, 0)
            else:
                filler._set_options(**options)
        return filler

    def _set_options(
        self,
        dtype: Any = None,
        seed: Any = None,
        stream: Any = 0,
        generator: Any = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(f"Filler.{self.kind} has no argument {next(iter(unknown))!r}")
        seed, stream = as_seeding(seed, stream, generator)
        if dtype is not None:
            dtype = as_dtype(dtype)
        self._options = (dtype, seed, stream, generator)
        if seed is not None:
            self._key = (seed, stream if type(stream) is int else stream_id(stream))
        elif self._recipe.random:
            self._key = generator

    @classmethod
    def create(
        cls, kind: str, dtype: Any = None, args: Sequence[Any] | Mapping[str, Any] = ()
    ) -> Self:
        """Make a filler by name or `FillerType`, from its constructor's arguments."""
        if not isinstance(kind, str):
            raise TypeError(f"kind must be a name or a FillerType, not {kind!r}")
        if isinstance(args, str) or not isinstance(args, Mapping | Sequence | np.ndarray):
            raise TypeError(f"args must be a sequence or a mapping, not {args!r}")
        positional, named = ((), dict(args)) if isinstance(args, Mapping) else (args, {})
        if kind == "from_function" and "f" in named:
            positional = (named.pop("f"), *named.pop("params", ()))
        factory: Any = kinds.registered(kind) or (cls if kind == "empty" else getattr(cls, kind))
        filler = factory(*positional, **named)
        if not isinstance(filler, cls):
            raise TypeError(f"the factory of {kind!r} returned {filler!r}, not a Filler")
        return filler if dtype is None else filler.replace(dtype=dtype)

    @staticmethod
    def register(name: str, factory: Callable[..., Filler]) -> None:
        """Add a kind for `create`. `factory` takes the arguments and returns a `Filler`."""
        kinds.register(name, factory)

    @property
    def kind(self) -> str:
        """The name of the constructor."""
        return self._recipe.kind

    @property
    def args(self) -> Mapping[str, Any]:
        """The constructor's arguments, apart from `dtype`."""
        args = {
            name: value
            for name, value in self._recipe.args.items()
            if value is not None or name not in FANS  # a fan is listed only if it was given
        }
        _, seed, stream, generator = self._options
        if self._recipe.random or seed is not None:
            args |= {"seed": seed, "stream": stream}
        if generator is not None:
            args["generator"] = generator
        return MappingProxyType(args)

    @property
    def dtype(self) -> DType | None:
        """The default for `new`, if one was given."""
        return self._options[0]

    @property
    def is_empty(self) -> bool:
        """Whether this is `Filler()`, which has no values."""
        return self._recipe is patterns.EMPTY

    def replace(self, **changes: Any) -> Self:
        """Return a filler like this one, with some arguments or the dtype changed."""
        recipe_args = self._recipe.args
        # `local_convolution` has an argument called `random`, which the same call may turn on.
        may_be_seeded = "seed" in self.args or "random" in self.args
        seeding = ("seed", "stream", "generator") if may_be_seeded else ()
        for name in changes:
            if name not in (*recipe_args, *seeding, "dtype"):
                raise TypeError(f"Filler.{self.kind} has no argument {name!r}")
        merged = {**self.args, "dtype": self.dtype, **changes}
        if changes.keys() & recipe_args.keys():
            return self.create(self.kind, merged.pop("dtype"), merged)
        options = {name: value for name, value in merged.items() if name not in recipe_args}
        return self._from_recipe(self._recipe, options)

    @hidden_from_dynamo
    def fill(self, target: Target, *, global_shape: Any = None, offset: Any = None) -> Target:
        """Fill any array in place, and return it.

        With both keywords, `target` is the block of a tensor of `global_shape` that starts at the
        N-dimensional `offset`, and only that block is computed.
        """
        if not is_default_mode():
            return in_default_mode(self.fill, target, global_shape=global_shape, offset=offset)
        recipe = self._recipe
        # `locate` would return a whole NumPy array of a built-in dtype as it is, and the call would
        # add a twentieth to a small fill. `run` makes the other checks, when it makes the plan.
        if type(target) is np.ndarray and global_shape is None and offset is None:
            array: Any = target
            dtype = NUMPY_DTYPES.get(array.dtype)
            if dtype is not None:
                run(recipe.program(dtype, array, None), array, None, self._key)
                return target
        array, block = locate(target, global_shape, offset, recipe.random)
        run(recipe.program(array.dtype, array, block), array, block, self._key)
        return target

    @entry
    def add_to(
        self, target: Target, alpha: float = 1, *, global_shape: Any = None, offset: Any = None
    ) -> Target:
        """Make each element `fma(alpha, v, element)`, in one pass, and return the target.

        v is what `fill` would put there in float32, or in float64 for a target of that precision.
        The target is float or complex, and not a result that autograd is recording.

        Examples:
            >>> Filler.arange().add_to(np.ones(3), 0.5).tolist()
            [1.0, 1.5, 2.0]
        """
        return self._update(copies.add, target, alpha, global_shape, offset)

    @entry
    def multiply_into(
        self, target: Target, alpha: float = 1, *, global_shape: Any = None, offset: Any = None
    ) -> Target:
        """Make each element `element * (v * alpha)`. The rest is as in `add_to`."""
        return self._update(copies.multiply, target, alpha, global_shape, offset)

    def _update(
        self, update: Callable[..., Any], target: Target, alpha: Any, global_shape: Any, offset: Any
    ) -> Target:
        """Carry out `add_to` or `multiply_into`, whose formula wraps the formula of the fill."""
        array, block = locate(target, global_shape, offset, self._recipe.random)
        dtype = array.dtype
        old_values = array  # the target is also the last operand
        if isinstance(array, View):
            if isinstance(array.owner, Lender) and array.owner.is_recorded():
                raise ValueError(
                    "autograd is recording the target, and would miss the update; "
                    "use torch.no_grad(), or torch's own operations"
                )
            old_values = array.already_announced()  # its lender hears only of the write
        if not is_float(real_part(dtype)):
            raise TypeError(f"an update needs a floating-point or complex target, not {dtype}")
        real = working_dtype(real_part(dtype), "an update")
        working = dtype if self._recipe.is_complex and dtype.kind == "c" else real
        values = self._recipe.program(working, array, block)
        alpha = as_finite(alpha, "alpha")
        check_fits(alpha, real, "alpha")
        check = values.check
        program = Program(
            Formula(update, (values.formula, working), values.formula.precision),
            (*values.arguments, as_scalar(alpha, real), old_values),
            values.position_strides,
            # The recipe's check knows nothing of the last two arguments.
            check=None if check is None else lambda *arguments: check(*arguments[:-2]),
            whole=values.whole,
        )
        run(program, array, block, self._key, overwrites=False)
        return target

    @entry
    def fill_async(
        self, target: Target, *, global_shape: Any = None, offset: Any = None
    ) -> Future[Target]:
        """Start `fill`, and return once its kernel is compiled. The future's result is `target`.

        Bad input raises here. Later oceannb calls on the same memory wait, as does reading a
        `Tensor`; any other array is ready when the future is. If the fill fails, the next of those
        calls raises its error, unless the future has reported it. On a GPU the fill is ordered on
        the array's CUDA stream.
        """
        array, block = locate(target, global_shape, offset, self._recipe.random)
        view = view_of(array)
        if view.device is not CPU:
            cuda.runtime().refuse_capture_of(view, "fill_async, which waits")
        program = self._recipe.program(view.dtype, view, block)
        return calls.run_async(program, view, block, self._key, result=target)

    @entry
    def new(
        self,
        shape: Any,
        dtype: Any = None,
        *,
        layout: Any = None,
        device: Any = None,
        global_shape: Any = None,
        offset: Any = None,
    ) -> Tensor:
        """Allocate a `Tensor` and fill it. The dtype is the filler's, or else float32."""
        view = allocate(
            as_shape(shape), self._dtype_or_default(dtype), as_layout(layout), as_device(device)
        )
        return self.fill(wrap(view), global_shape=global_shape, offset=offset)

    @entry
    def to_dask(self, shape: Any, chunks: Any = "auto", dtype: Any = None) -> Any:
        """Return a lazy Dask array, whose values are the same for any chunking.

        An unseeded filler takes its stream now.
        """
        shape, dtype = as_shape(shape), self._dtype_or_default(dtype)
        # The program is made only so that bad input raises here, and not in a task.
        calls.cut_and_check(self._recipe.bind(dtype, shape), shape, None)
        seeded = self
        if type(self._key) is not tuple:
            seed, stream = next_key(self._key, None)
            seeded = self.replace(seed=seed, stream=stream, generator=None)
        return dask_arrays.lazy_array(seeded, shape, chunks, dtype)

    def _dtype_or_default(self, dtype: Any) -> DType:
        default = self._recipe.default_dtype if self.dtype is None else self.dtype
        return as_dtype(dtype, default)

    def _identity(self) -> tuple[Any, ...]:
        """Return what two fillers have in common exactly when they are equal."""
        arguments = _comparison_key(tuple(self.args.values()))
        return self.kind, str(self.dtype), self._recipe.identity, arguments

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Filler):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        dtype = None if self.dtype is None else self.dtype.name
        return type(self)._restore, (FORMAT, self.kind, dtype, self._stored_args())

    def _stored_args(self) -> dict[str, Any]:
        return {name: _for_pickling(value) for name, value in self.args.items()}

    @classmethod
    def _restore(cls, version: int, kind: str, dtype: str | None, args: dict[str, Any]) -> Self:
        """Rebuild a pickled filler. Stored pickles name this method, so it cannot be renamed."""
        check_format(version, "Filler")
        return cls.create(kind, dtype, args)

    def __repr__(self) -> str:
        shown = {}
        for name, value in self.args.items():
            is_default = (name == "seed" and value is None) or (name == "stream" and value == 0)
            if not is_default:
                shown[name] = value.__name__ if name == "f" else repr(value)
        if self.dtype is not None:
            shown["dtype"] = repr(self.dtype.name)
        arguments = ", ".join(f"{name}={value}" for name, value in shown.items())
        return f"Filler({arguments})" if self.is_empty else f"Filler.{self.kind}({arguments})"


name_inherited_methods(Filler)


@dataclass
class _Broadcast:
    """A broadcast tensor that is pickled without its repeats, and unpickled as a NumPy array."""

    distinct: Tensor
    shape: Shape

    def __reduce__(self) -> tuple[Any, ...]:
        return np.broadcast_to, (self.distinct.cpu(), self.shape)


def _for_pickling(value: Any) -> Any:
    """Return an argument as it is stored: on the host, and without repeats if it is broadcast."""
    if not isinstance(value, Tensor):
        return value
    distinct = unbroadcast(value._view)
    if distinct.shape == value.shape:
        return value.cpu()
    return _Broadcast(wrap(distinct), value.shape)


def _comparison_key(value: Any) -> Any:
    """Return a hashable key that compares by bits, so that 0 is not -0, and NaN equals NaN."""
    if isinstance(value, tuple):
        return tuple(map(_comparison_key, value))
    if isinstance(value, Tensor):
        distinct = wrap(unbroadcast(value._view))
        return value.shape, value.dtype, distinct.shape, distinct.cpu().numpy().tobytes()
    is_exact_as_float = isinstance(value, int) and abs(value) < 2**52  # so that 1 equals 1.0
    if isinstance(value, float | complex | np.floating) or is_exact_as_float:
        return isinstance(value, complex), np.complex128(value).tobytes()
    return value
