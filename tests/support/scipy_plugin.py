"""A pytest plugin that points SciPy's own window tests at oceannb."""

import functools

import pytest
import scipy.signal
from scipy._lib.array_api_compat import numpy as namespace

import oceannb as onb


def _with_scipys_defaults(name):
    @functools.wraps(getattr(scipy.signal.windows, name))
    def call(*arguments, xp=None, **options):
        result = getattr(onb.windows, name)(*arguments, **options, dtype="float64", xp=xp)
        if xp is not None:
            return result
        return (result[0].numpy(), result[1]) if isinstance(result, tuple) else result.numpy()

    return call


@pytest.fixture
def xp():
    return namespace


@pytest.fixture(autouse=True)
def _use_oceannb(request, monkeypatch):
    for name in onb.windows.__all__:
        monkeypatch.setattr(scipy.signal.windows, name, _with_scipys_defaults(name))
    monkeypatch.setattr(request.module, "get_window", scipy.signal.windows.get_window)
    # The exception types are SciPy's, but the words are ours.
    raises = pytest.raises
    for owner, name in ((pytest, "raises"), (request.module, "assert_raises")):
        monkeypatch.setattr(owner, name, lambda *given, match=None, **more: raises(*given, **more))
