"""`patch_numpy`: NumPy's random numbers, drawn by oceannb."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import mtrand

from ..core import forks
from ..core.builtins import keep_for_ever, set_class
from ..core.patches import Patch
from .functions import DRAWING_FUNCTIONS, GLOBAL_STATE
from .generator import default_rng, numpys_default_rng
from .legacy import NumPysRandomState, RandomState

_patches: set[object] = set()  # those that are open
_replaced: dict[tuple[Any, str], Any] = {}  # NumPy's originals, by module and name


def patch_numpy() -> Patch:
    """Draw NumPy's random numbers with oceannb, in every thread, with NumPy's meanings.

    That lasts until the `with` block ends, or the result's `close()` is called. Patches nest.
    It covers the functions of `np.random`, whatever uses NumPy's global state, and the generators
    that `np.random.default_rng` and `np.random.RandomState` make meanwhile.
    """
    patch = Patch(_turn_off)
    with forks.state_lock:
        _install()
        _patches.add(patch)
    return patch


def _turn_off(patch: object) -> None:
    with forks.state_lock:
        _patches.discard(patch)
        if not _patches:
            _uninstall()


def _install() -> None:
    """Put our functions and classes in the place of NumPy's.

    A second call is harmless, here and in `_uninstall`, so that an interrupted one can be finished.
    """
    # SciPy keeps the global instance, and networkx tests its identity. So the instance is not
    # replaced, and only its class changes.
    set_class(GLOBAL_STATE, RandomState)
    for function in _FUNCTIONS.values():
        function.redirect(function.ours)
    stand_ins = _FUNCTIONS | {"RandomState": PatchedRandomState}
    for name, stand_in in stand_ins.items():
        for module in (np.random, mtrand):
            if hasattr(module, name):
                _replaced.setdefault((module, name), getattr(module, name))
                setattr(module, name, stand_in)


def _uninstall() -> None:
    for (module, name), original in _replaced.items():
        setattr(module, name, original)
    _replaced.clear()
    for function in _FUNCTIONS.values():
        function.redirect(function.numpys)
    set_class(GLOBAL_STATE, NumPysRandomState)


class _Function(functools.partial[Any]):
    """A stand-in for a function of `np.random`, which calls ours only while a patch is open.

    So a program that imports it under the patch gets NumPy's values again afterwards. It compares
    equal to NumPy's function, so that Numba, which looks functions up in a dictionary, finds it.
    It is a `partial` because that is written in C, and passes a call on far faster than Python.
    """

    numpys: Callable[..., Any]
    ours: Callable[..., Any]
    __name__: str

    @classmethod
    def of(cls, numpys: Callable[..., Any], ours: Callable[..., Any]) -> "_Function":
        function = cls(numpys)
        functools.update_wrapper(function, numpys)
        function.numpys, function.ours = numpys, ours
        return function

    def redirect(self, function: Callable[..., Any]) -> None:
        """Pass all later calls to `function`. Only `__setstate__` can set `func`."""
        self.__setstate__((function, (), {}, vars(self)))  # type: ignore[attr-defined]

    def __eq__(self, other: object) -> bool:
        return other is self or other == self.numpys

    def __hash__(self) -> int:
        return hash(self.numpys)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle or copy this as a plain `partial` of the function that it calls at present."""
        return functools.partial, (self.func,)


def _default_rng(seed: Any = None) -> np.random.Generator:
    """Stand in for `np.random.default_rng` under the patch.

    As in NumPy, a generator is returned as it is. So one from before the patch stays NumPy's.
    """
    return seed if isinstance(seed, np.random.Generator) else default_rng(seed)


_FUNCTIONS = {
    name: _Function.of(getattr(mtrand, name), ours) for name, ours in DRAWING_FUNCTIONS.items()
}
_FUNCTIONS["default_rng"] = _Function.of(numpys_default_rng, _default_rng)


class _ForBothKinds(abc.ABCMeta):
    """The metaclass that lets `PatchedRandomState` stand for both our `RandomState` and NumPy's.

    Calling the class makes ours while a patch is open, and NumPy's otherwise. `isinstance` and
    `issubclass` accept both. A subclass of `PatchedRandomState` behaves as any class does.
    """

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not PatchedRandomState:
            return super().__call__(*args, **kwargs)
        if _patches:
            return RandomState(*args, **kwargs)
        return NumPysRandomState(*args, **kwargs)

    def __subclasscheck__(cls, other: type) -> bool:
        if cls is not PatchedRandomState:
            return type.__subclasscheck__(cls, other)
        return issubclass(other, NumPysRandomState)

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(instance.__class__)


class PatchedRandomState(RandomState, metaclass=_ForBothKinds):
    """The class that `np.random.RandomState` names under the patch."""

    __slots__ = ()


keep_for_ever(RandomState)  # `set_class` gives the global instance no reference to its class
