"""Recording formulas, and their retries."""

import numpy as np
import pytest

import oceannb as onb
from oceannb.engine import calls
from oceannb.formulas import distributions
from oceannb.formulas.formula import COPY, Attempt, Formula, Operand, OperandType, Program, record

from .support import oracles
from .support.arrays import Guarded


def test_what_a_graph_needs_follows_from_its_formula():
    normal = record(Formula(distributions.normal), (np.float32,) * 2, onb.float16, True)
    assert (normal.per_counter, normal.uses_position, normal.operands) == (4, True, ())
    assert (
        record(Formula(distributions.normal), (np.float64,) * 2, onb.float64, True).per_counter == 2
    )


def test_the_same_operations_give_the_same_graph():
    def copy(source, target):
        return record(COPY, (OperandType(np.dtype(source)),), np.dtype(target), True)

    assert copy("f4", "f4") == copy("i4", "i4") != copy("i4", "f4")
    assert copy("f4", "f4").is_copy and not copy(">f4", "f4").is_copy
    assert not copy("f4", "f4").uses_position


def first_below(sample, limit):
    def attempt(sample):
        draw = sample.draw(onb.uint32)
        return Attempt(draw, draw < limit >> 1, draw < limit)

    return sample.retry(attempt)


def naive_first_below(seed, stream, position, limit):
    value, attempt = oracles.word(seed, stream, position), 0
    while value >= limit:
        attempt += 1
        key = [oracles.draw(seed, stream, 2 * (2**63 + attempt) + k, 64) for k in (0, 1)]
        value = oracles.word(*key, position)
    return value


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("shape", [(2, 2131), (45, 2)])
def test_a_retry_keeps_each_elements_first_accepted_value(shape, order, every_device):
    limits = np.random.default_rng(1).integers(2**29, 2**32, shape, np.uint32)
    target = Guarded(shape, "uint32", (order, (1, 1), (0, 1)), every_device)
    operand, view = Operand(onb.as_tensor(limits)._view, onb.uint32), target.tensor._view
    calls.run(Program(Formula(first_below), (operand,)), view, None, (7, 8))
    expected = [naive_first_below(7, 8, *pair) for pair in enumerate(limits.ravel().tolist())]
    target.assert_holds(np.reshape(expected, shape).astype("u4"))
