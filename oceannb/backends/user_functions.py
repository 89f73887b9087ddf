"""A user's scalar function, compiled by Numba for each device that it runs on."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from ..core.dtypes import DType, int64
from . import numba_internals
from .cuda import internals


def _numba_type(dtype: DType, rank: int) -> Any:
    """Return Numba's type for a scalar (rank 0), or for a read-only, row-major array."""
    scalar = numba.from_dtype(dtype)
    return types.Array(scalar, rank, "C", readonly=True) if rank else scalar


class UserFunction:
    """A user's `f(index, *parameters)`, compiled for one dtype and rank of each parameter.

    It is compiled for the CPU at once, which finds the dtype of its `result`, and for the GPU on
    first use there.
    """

    def __init__(
        self, function: Callable[..., Any], parameters: tuple[tuple[DType, int], ...]
    ) -> None:
        self._function = function
        self._parameters = ((int64, 0), *parameters)
        self._arguments = tuple(_numba_type(*parameter) for parameter in self._parameters)
        self._on_cpu = self._compile("CPU", self._compile_for_cpu)
        returned = self._on_cpu.signature.return_type
        if not isinstance(returned, types.Integer | types.Float | types.Boolean):
            raise TypeError(f"{function.__name__} must return a real number, not {returned}")
        if numba_internals.draws_at_random(self._on_cpu):
            raise TypeError(
                f"{function.__name__} draws from np.random or random, so each fill would differ; "
                "draw from the index, with oceannb.random.at"
            )
        self.result: DType = np.dtype(str(types.unliteral(returned)))

    @property
    def may_raise(self) -> bool:
        """Whether the function may raise on a GPU.

        Any function with an array may, since on a GPU the indices in the functions that it calls
        are checked too.
        """
        has_arrays = any(rank for _, rank in self._parameters)
        return has_arrays or numba_internals.may_raise(self._on_cpu)

    def _compile(self, device: str, compile_it: Callable[[], Any]) -> Any:
        """Return `compile_it()`, and turn Numba's long errors into a one-line `TypeError`."""
        try:
            return compile_it()
        except (*numba_internals.COMPILE_ERRORS, TypeError, NotImplementedError) as error:
            lines = [line.strip() for line in str(error).splitlines()]
            reason = next((x for x in lines if x and not x.startswith("Failed in")), "")[:200]
            name = self._function.__name__
            raise TypeError(f"Numba cannot compile {name} for the {device}: {reason}") from None

    def _compile_for_cpu(self) -> Any:
        options = {"error_model": "numpy", "forceinline": True, "fastmath": False}
        options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        dispatcher = numba.njit(boundscheck=True, **options)(self._function)
        dispatcher.compile(self._arguments)
        return dispatcher.overloads[self._arguments]

    @functools.cached_property
    def _on_gpu(self) -> Any:
        from numba import cuda

        dispatcher = cuda.jit(device=True, forceinline=True)(self._function)
        returned = self._on_cpu.signature.return_type
        with internals.checking_indices():
            return self._compile(
                "GPU", lambda: dispatcher.compile_device(self._arguments, returned)
            )

    def emit_call(self, machine: Any, words: Sequence[Any]) -> Any:
        """Emit a call of the function, and return LLVM's value for its result.

        `words` has one value for the index and for each scalar. An array takes one for its address,
        and then one for the size of each axis.
        """
        remaining = iter(words)
        arguments = []
        for (dtype, rank), numba_type in zip(self._parameters, self._arguments, strict=True):
            argument, *shape = itertools.islice(remaining, rank + 1)
            if rank:
                argument = numba_internals.emit_array(
                    machine.context, machine.builder, numba_type, dtype.itemsize, argument, shape
                )
            arguments.append(argument)
        compiled = self._on_gpu if machine.on_gpu else self._on_cpu
        if machine.on_gpu and machine.failure is not None:
            place = machine.pointer(machine.failure, machine.failure.ir.type)
            return internals.emit_call_noting_failure(
                machine.context, machine.builder, compiled, arguments, place
            )
        return numba_internals.emit_call(machine.context, machine.builder, compiled, arguments)
