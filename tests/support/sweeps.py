"""Lists of cases that `make test` samples, and `make test-all` runs whole."""

import pytest


def sweep(cases, *quick):
    assert all(case in cases for case in quick)
    return [
        case if case in quick else pytest.param(case, marks=pytest.mark.exhaustive)
        for case in cases
    ]
