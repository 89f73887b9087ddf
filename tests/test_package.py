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
LAYERS = """
    core formulas backends interop engine tensors distributions windows fillers ops random torch
    cuda ahead __init__ __main__
""".split()  # noqa: SIM905
FILES = {".".join(f.relative_to(PACKAGE).with_suffix("").parts): f for f in PACKAGE.rglob("*.py")}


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


def layer_of(module):
    return LAYERS.index(module.partition(".")[0])


def imported_by(module):
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = [*module.split(".")[: -node.level], *filter(None, [node.module])]
            for alias in node.names:
                name = ".".join([*base, alias.name])
                is_module = name in FILES or f"{name}.__init__" in FILES
                yield name if is_module else ".".join(base) or "__init__"


def test_imports_point_down():
    upward = [
        (module, other)
        for module in FILES
        for other in imported_by(module)
        if layer_of(other) > layer_of(module)
    ]
    assert upward == [] and len(FILES) > 100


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


def test_pickles_of_the_rarer_distributions_still_open():
    cases, rng = pickle.loads((STORED / "format_1_rarer.pickle").read_bytes())
    assert len(cases) > 15 and all(filler == CASES[name] for name, filler in cases.items())
    fresh = onb.random.default_rng(5)
    fresh.wald(1, 2)
    assert_same_bits(rng.zipf(2, size=5), fresh.zipf(2, size=5))


def test_a_pickle_from_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="newer"):
        onb.Tensor().__setstate__({"format": 2})


def files_matching(pattern):
    return {module for module, file in FILES.items() if re.search(pattern, file.read_text())}


def test_numbas_internals_are_used_in_one_module():
    assert files_matching(r"numba\.(core|np)\b") == {
        "backends.numba_internals",
        "backends.loaded_numba",
    }


def test_pythons_c_functions_are_named_in_few_modules():
    users = files_matching(r"pythonapi|\"Py[A-Z_]")
    compiled = {"backends.cpu.kernels.c_api", "backends.cpu.kernels.intrinsics"}
    assert users == {*compiled, "core.builtins", "interop.dlpack"}


def test_torchs_private_names_are_used_in_few_modules():
    """Any private attribute counts, unless the package itself defines it."""
    trees = {module: ast.parse(file.read_text()) for module, file in FILES.items()}
    nodes = [(module, node) for module, tree in trees.items() for node in ast.walk(tree)]
    own = {node.name for _, node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    own |= {
        getattr(node, "attr", None) or node.id
        for module, node in nodes
        if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store)
    }
    own |= {"_replace", "_fields", "_is_owned", "_getframe", "_register_atexit"}  # Python's
    own |= {
        "_controlfp",
        "_ary",
        "_core",
        "_multiarray_umath",
        "_ARRAY_API",
        "_bit_generator",
        "_rand",
    }  # C's, Numba's, NumPy's
    foreign = {
        module
        for module, node in nodes
        if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr) and node.attr not in own
    }
    foreign |= files_matching(r"torch(\.\w+)*\._[a-zA-Z]")
    confined = {"core.loaded_torch", "interop.torch_internals", "torch.dispatch"}
    confined |= {"torch.deferred.hooks", "torch.deferred.callers"}
    confined |= {"backends.numba_internals", "backends.loaded_numba"}
    assert foreign == confined
