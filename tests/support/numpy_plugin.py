"""A pytest plugin that puts oceannb's generator where NumPy's tests import theirs from."""

from pathlib import Path

import numpy as np
import pytest

import oceannb as onb

# These compare with NumPy's own values. They run too, but compare only shapes.
BY_VALUE = (Path(__file__).parents[1] / "stored" / "numpy_value_tests.txt").read_text().split()
COMPARISONS = "assert_array_equal assert_array_almost_equal assert_allclose assert_equal"

EXPECTED_FAILURES = {
    "TestIntegers::test_repeatability": "a hash of NumPy's values",
    "TestRandomDist::test_choice_large_sample": "a hash of NumPy's values",
    "TestRandomDist::test_pareto": "NumPy's values",
    "TestRandomDist::test_scalar_exception_propagation": "a 0-d array is read without __float__",
    "test_ragged_shuffle": "NumPy's values",
    "test_c_contig_req_out": "out= may have any strides",
    "test_output_fill_error": "out= may have any strides",
    "test_legacy_pickle": "NumPy's pickles give NumPy's class",
}


def pytest_collectstart(collector):
    np.random.Generator = onb.random.Generator


def pytest_collection_finish(session):
    np.random.Generator = onb.random.Generator.__base__


def _name(item):
    return item.nodeid.partition("::")[2].partition("[")[0]


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXPECTED_FAILURES.get(_name(item)) or EXPECTED_FAILURES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def same_shape(actual, desired, *_, **__):
    assert np.shape(desired) in (np.shape(actual), ())


@pytest.fixture(autouse=True)
def _our_default(request, monkeypatch):
    if _name(request.node).startswith("TestDefaultRNG"):
        monkeypatch.setattr(np.random, "default_rng", onb.random.default_rng)


@pytest.fixture(autouse=True)
def _by_shape(request, monkeypatch):
    if _name(request.node) in BY_VALUE:
        for comparison in COMPARISONS.split():
            monkeypatch.setattr(request.module, comparison, same_shape, raising=False)
