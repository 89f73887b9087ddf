"""A user's scalar function, compiled by Numba for whichever device meets it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from ..core.dtypes import DType
from . import numba_internals


class UserFunction:
    """`f(index, *parameters)` for one set of parameter dtypes. Compiled for the CPU at once."""

    def __init__(self, function: Callable[..., Any], parameters: tuple[DType, ...]) -> None:
        self._function = function
        self._arguments = (types.int64, *map(numba.from_dtype, parameters))
        self._on_cpu = self._compile("CPU", self._compile_for_cpu)
        returned = self._on_cpu.signature.return_type
        if not isinstance(returned, types.Integer | types.Float | types.Boolean):
            raise TypeError(f"{function.__name__} must return a real number, not {returned}")
        self.result: DType = np.dtype(str(types.unliteral(returned)))

    def _compile(self, device: str, compile_it: Callable[[], Any]) -> Any:
        try:
            return compile_it()
        except (*numba_internals.COMPILE_ERRORS, TypeError, NotImplementedError) as error:
            lines = [line.strip() for line in str(error).splitlines()]
            reason = next((x for x in lines if x and not x.startswith("Failed in")), "")[:200]
            name = self._function.__name__
            raise TypeError(f"Numba cannot compile {name} for the {device}: {reason}") from None

    def _compile_for_cpu(self) -> Any:
        dispatcher = numba.njit(error_model="numpy", forceinline=True, fastmath=False)(
            self._function
        )
        dispatcher.compile(self._arguments)
        return dispatcher.overloads[self._arguments]

    @functools.cached_property
    def _on_gpu(self) -> Any:
        from numba import cuda

        dispatcher = cuda.jit(device=True, forceinline=True)(self._function)
        returned = self._on_cpu.signature.return_type
        return self._compile("GPU", lambda: dispatcher.compile_device(self._arguments, returned))

    def emit_call(self, machine: Any, arguments: Sequence[Any]) -> Any:
        compiled = self._on_gpu if machine.on_gpu else self._on_cpu
        return numba_internals.emit_call(machine.context, machine.builder, compiled, arguments)
