"""A pytest plugin for a machine that has only some of the development packages.

What needs a missing package is skipped, with that package's name, and the rest still runs.
"""

import importlib.util
import sys
from unittest import mock

import pytest

OPTIONAL = {"accelerate", "dask", "mpmath", "pandas", "peft", "safetensors", "tqdm"}
OPTIONAL |= {"transformers", "xarray"}


def _leave_unchanged(*arguments, **options):
    return lambda test: test


if importlib.util.find_spec("hypothesis") is None:
    # Property tests share their files with others, so each is skipped alone.
    skip = pytest.mark.skip(reason="hypothesis is not installed")
    stand_in = mock.MagicMock(given=lambda *strategies, **named: skip, example=_leave_unchanged)
    stand_in.settings.side_effect = _leave_unchanged
    sys.modules |= dict.fromkeys(["hypothesis", "hypothesis.extra.numpy"], stand_in)


def _skip_if_optional(error):
    if error.name.partition(".")[0] in OPTIONAL:
        pytest.skip(f"{error.name} is not installed", allow_module_level=True)


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if isinstance(error.__cause__, ModuleNotFoundError):
                _skip_if_optional(error.__cause__)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ModuleNotFoundError as error:
        _skip_if_optional(error)
        raise
