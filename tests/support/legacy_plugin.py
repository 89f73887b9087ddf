"""A pytest plugin that runs other people's tests under `patch_numpy`."""

from pathlib import Path

import pytest

import oceannb as onb

from .numpy_plugin import COMPARISONS, same_shape

# NumPy's that compare with its own values. They run too, but compare only shapes.
BY_VALUE = (
    (Path(__file__).parents[1] / "stored" / "numpy_legacy_value_tests.txt").read_text().split()
)

EXPECTED_FAILURES = {
    "test_repeatability": "a hash of NumPy's values",
    "test_integer_repeat": "a hash of NumPy's values",
    "test_pareto": "NumPy's values",
    "test_scalar_exception_propagation": "a 0-d array is read without __float__",
    "test_randomstate_ctor_old_style_pickle": "NumPy's pickles give NumPy's class",
    "test_shuffle_untyped_warning": "any container is shuffled rightly, so with no warning",
    "test_shuffle_no_object_unpacking": "any array is shuffled rightly, so with no warning",
}

onb.patch_numpy()


def _name(item):
    return item.nodeid.rpartition("/")[2].partition("[")[0]


def pytest_collection_modifyitems(items):
    for item in items:
        is_numpys = item.path.parent.parent.name == "random"
        if is_numpys and (reason := EXPECTED_FAILURES.get(item.originalname)):
            item.add_marker(pytest.mark.xfail(reason=reason))


@pytest.fixture(autouse=True)
def _by_shape(request, monkeypatch):
    if _name(request.node) in BY_VALUE:
        for comparison in COMPARISONS.split():
            monkeypatch.setattr(request.module, comparison, same_shape, raising=False)
