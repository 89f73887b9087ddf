"""The public names, the layering, and what users have stored."""

import ast
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import oceannb as onb

from .support.arrays import assert_same_bits
from .support.catalogue import CASES

STORED = Path(__file__).parent / "stored"
PACKAGE = Path(onb.__file__).parent
LAYERS = ["core", "formulas", "backends", "interop", "engine", "tensors", "windows", "fillers"]


def public_names():
    owners = [onb.Tensor, onb.Filler, onb.Generator, onb.Layout, onb.FillerType]
    names = [
        f"{o.__name__}.{n}"
        for o in owners
        for n in getattr(o, "__members__", dir(o))
        if n[0] != "_"
    ]
    return names + [
        f"{m.__name__}.{n}" for m in (onb, onb.cuda, onb.random, onb.windows) for n in m.__all__
    ]


def test_the_public_names():
    assert public_names() == (STORED / "public_names.txt").read_text().split()
    assert all(hasattr(onb, name) for name in onb.__all__)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    imported = set()
    for file in (PACKAGE / layer).rglob("*.py"):
        depth = len(file.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                imported |= (
                    {node.module.split(".")[0]} if node.module else {n.name for n in node.names}
                )
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def stored_examples():
    generators = [onb.Generator(5), onb.Generator(5, "mt19937")]
    for generator in generators:
        onb.randn(3, generator=generator)
    tensor = onb.arange(6, dtype="bfloat16", requires_grad=True).reshape(2, 3).to_layout("XYZT")
    fillers = [
        onb.Filler.normal(0, 0.02, seed=1, stream="w", dtype="float16"),
        onb.Filler([1, 2, 3]),
    ]
    return tensor, fillers, generators


def test_pickles_of_format_1_still_open():
    tensor, fillers, generators = pickle.loads((STORED / "format_1.pickle").read_bytes())
    _, expected_fillers, expected_generators = stored_examples()
    assert_same_bits(tensor, np.arange(6).reshape(2, 3).astype(onb.bfloat16))
    assert tensor.layout is onb.Layout.XYZT and tensor.requires_grad
    assert fillers == expected_fillers
    for stored, fresh in zip(generators, expected_generators, strict=True):
        assert_same_bits(onb.randn(5, generator=stored), onb.randn(5, generator=fresh))


def later_examples():
    """What could not be stored when `format_1.pickle` was written."""
    rng = onb.random.default_rng(5)
    rng.normal()
    keyed = [
        onb.Filler.normal(seed=1, stream=("dropout", 2, 3)),
        onb.Filler.xavier_uniform(fan_in=5, fan_out=24, seed=1),
        onb.Filler.orthogonal(2, seed=1),
    ]
    return rng, onb.Filler.gamma(2, generator=np.random.default_rng(5)), keyed


def test_pickles_of_every_filler_and_of_numpys_stand_in_still_open():
    cases, (rng, drawing, keyed) = pickle.loads((STORED / "format_1_additions.pickle").read_bytes())
    fresh_rng, fresh_drawing, fresh_keyed = later_examples()
    assert len(cases) > 100 and all(filler == CASES[name] for name, filler in cases.items())
    assert keyed == fresh_keyed and type(rng) is onb.random.Generator
    assert_same_bits(rng.gamma(2, size=5), fresh_rng.gamma(2, size=5))
    assert_same_bits(drawing.new(5), fresh_drawing.new(5))


def test_a_pickle_from_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="newer"):
        onb.Tensor().__setstate__({"format": 2})


def test_numbas_internals_are_used_in_one_module():
    pattern = re.compile(r"numba\.(core|np)\b")
    users = [file.name for file in PACKAGE.rglob("*.py") if pattern.search(file.read_text())]
    assert users == ["numba_internals.py"]
