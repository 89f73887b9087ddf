"""A `fill_async` that fails never leaves half-written values in silence."""

import os
import weakref
from concurrent import futures

import numpy as np
import pytest
import torch

import oceannb as onb
from oceannb.engine import pending

from .support.processes import DEADLINE

F = onb.Filler
SIZE = 16


def fails(index):
    if index > 1:
        raise ArithmeticError("too far")
    return 1.0


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def settle():
    """All fills so far have ended, and their threads have let go of them."""
    F(0).fill_async(onb.empty(1)).result(60)


def spoil(target):
    F.from_function(fails).fill_async(target)


def read(array):
    return onb.copy(np.empty(array.shape, "f4"), array)


@pytest.mark.parametrize(
    "use", [onb.Tensor.numpy, onb.Tensor.clone, F(2).fill, F(2).add_to, lambda t: t[3].item()]
)
def test_the_next_use_raises_once(use):
    tensor = onb.zeros(SIZE)
    spoil(tensor)
    with pytest.raises(ArithmeticError, match="too far"):
        use(tensor)
    use(tensor)


@pytest.mark.parametrize("give", [lambda f: f.exception(DEADLINE), lambda f: f.result(DEADLINE)])
def test_only_an_error_that_the_future_gave_is_not_raised_again(give):
    given, waited = onb.zeros(2, SIZE)
    both = [F.from_function(fails).fill_async(row) for row in (given, waited)]
    futures.wait(both, DEADLINE)
    with pytest.raises(ArithmeticError):
        raise give(both[0])
    given.numpy()
    with pytest.raises(ArithmeticError):
        waited.numpy()
    assert isinstance(both[1].exception(DEADLINE), ArithmeticError)


def test_each_error_stays_with_its_own_bytes_past_other_fills():
    tensor = onb.zeros(SIZE, 3)
    spoil(tensor[:, 0]), F(5).fill_async(tensor[:, 1]), spoil(tensor[:, 2])
    settle()
    assert tensor[:, 1].tolist() == [5] * SIZE
    for use, column in ((F(1).fill_async, 2), (read, 0)):
        with pytest.raises(ArithmeticError):
            use(tensor[:, column])
    tensor.numpy(), tensor.numpy()
    assert not pending.spans


@pytest.mark.parametrize(
    "make, part",
    [
        (lambda: np.zeros(SIZE, "f4"), lambda array: array[4:]),
        (lambda: onb.zeros(SIZE), lambda tensor: tensor.numpy()[4:]),
        (lambda: torch.zeros(SIZE), lambda tensor: tensor[4:]),
        (lambda: memoryview(bytearray(4 * SIZE)).cast("f"), lambda memory: np.asarray(memory)[4:]),
        (lambda: np.zeros(SIZE, "f4"), OnlyDLPack),
        (lambda: torch.zeros(SIZE), lambda tensor: tensor.numpy()[4:]),
    ],
)
def test_an_error_outlives_the_view_that_was_filled(make, part):
    whole = make()
    spoil(part(whole))
    settle()
    with pytest.raises(ArithmeticError):
        read(whole)


def test_a_repeated_copy_raises_too():
    dst, src = np.zeros((2, SIZE), "f4")
    for _ in range(4):
        onb.copy(dst, src)
    spoil(src)
    settle()
    onb.ones(1).numpy()
    with pytest.raises(ArithmeticError):
        onb.copy(dst, src)


def test_an_error_neither_keeps_its_memory_nor_passes_to_the_next_owner():
    first = np.zeros(SIZE, "f4")
    alive, future = weakref.ref(first), F.from_function(fails).fill_async(first)
    del first
    settle()
    assert alive() is None
    read(np.zeros(SIZE, "f4"))  # which NumPy puts at the same address
    assert not pending.spans and future.exception(DEADLINE)


def test_an_error_goes_when_a_storage_lets_go_of_its_memory():
    tensor = torch.zeros(SIZE)
    spoil(tensor)
    settle()
    onb.ones(1).numpy()
    assert pending.spans
    tensor.untyped_storage().resize_(0)
    onb.ones(1).numpy()
    assert not pending.spans


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_too():
    tensor = onb.zeros(SIZE)
    spoil(tensor)
    if (child := os.fork()) == 0:
        try:
            tensor.numpy()
        except ArithmeticError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    with pytest.raises(ArithmeticError):
        tensor.numpy()
