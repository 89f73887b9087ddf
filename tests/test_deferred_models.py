"""`deferred_init` on real architectures, and on random programs."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.core.places import Place, packed, pieces
from oceannb.torch.deferred.replay import part_of

from .support.architectures import ARCHITECTURES, MORE_ARCHITECTURES
from .support.deferring import (
    Holder,
    assert_deferred_alike,
    assert_same_values,
    bytes_held,
    deferred,
    patched,
)
from .support.sweeps import sweep

MODELS = ARCHITECTURES | MORE_ARCHITECTURES
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", sweep(MODELS, "Llama", "LSTM", "normalised layers"))
def test_a_model_is_its_patched_constructors(name):
    _, expected = assert_deferred_alike(MODELS[name])
    model = deferred(MODELS[name])
    assert bytes_held(model) < 0.6 * sum(x.nbytes for x in expected.state_dict().values())
    assert_same_values(onb.materialize(copy.deepcopy(model).half()), expected.half())


# In these, `a` is a list of three matrices, `x` is `a[i]` and `y` is another of them. `v` is a view
# of `x`, and `w` is the same view of `y`.
VIEWS = [
    "x", "x", "x.T", "x[3:20]", "x[:, 5:9]", "x[::2]", "x[1:, 1::3]", "x[7]", "x[2, 3]", "x.data",
    "x.diagonal()", "x.flatten()[50:900]", "x.reshape(4, 9, 36)[:, 1]", "x.chunk(3, 1)[1]",
]  # fmt: skip
WRITES = [
    "v.normal_()", "v.uniform_(-2, 2)", "v.bernoulli_(0.3)", "v.zero_()", "v.fill_(0.1)",
    "v.mul_(0.3)", "v.div_(3)", "v.add_(w)", "v.add_(w, alpha=0.3)", "v.copy_(w)", "v.mul_(v)",
    "v.sin_()", "v.clamp_(-0.5, 0.5)", "v.masked_fill_(w > 0, 2)", "v.sub_(w.mean())",
    "v.copy_(torch.where(w < 0, v, w * 2))", "torch.nn.init.trunc_normal_(v)", "v.exponential_()",
    "v.copy_(torch.randn(v.shape[-1:]))", "v.add_(torch.from_numpy(np.ones(v.shape)))",
    "torch.mul(w, 3, out=v)", "v.mul_(w.flatten()[0].item())", "v.copy_(w.half())",
    "x.copy_(x.T.clone())", "x[:9].copy_(x[9:18])", "x.index_fill_(0, torch.tensor([1, 4]), 3)",
    "a[i] = x.clone()", "a[i] = (y * 2).T", "a[i] = x @ y / 30", "a[i] = torch.rand_like(x)",
    "a[i] = torch.cat([x[:6], y[6:]])", "a[i] = x.cumsum(0)", "a[i] = y[0].expand(36, 36) + x",
    "a[i] = x.double().tanh().to(x.dtype)", "x.view(torch.int16).bitwise_and_(-16)",
    "a[i] = torch.tensor(x.tolist(), dtype=x.dtype)", "a[i] = copy.deepcopy(y)", "a[i] = y",
]  # fmt: skip
STATEMENTS = st.tuples(st.integers(0, 2), st.integers(0, 2), *map(st.sampled_from, (VIEWS, WRITES)))


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.lists(STATEMENTS, max_size=10), st.sampled_from([torch.float32, torch.float64]), st.data()
)
def test_any_program_of_writes_views_and_copies(statements, dtype, data):
    def build():
        a = [torch.randn(36, 36, dtype=dtype) for _ in range(3)]
        for i, j, view, write in statements:
            names = {**globals(), "a": a, "i": i, "x": a[i], "y": a[j]}
            names |= {"v": eval(view, names), "w": eval(view, {"x": a[j]})}
            try:
                exec(write, names)
            except RuntimeError as error:  # a view that does not suit these strides
                errors.append(str(error)[:30])
        return Holder(**dict(zip("abc", a, strict=True)))

    errors = []
    _, expected = assert_deferred_alike(build)
    half = len(errors) // 2  # the patched build's come first, and then the deferred one's
    assert errors[:half] == errors[half:]
    corner = data.draw(st.tuples(st.integers(0, 35), st.integers(0, 35)))
    shape = tuple(data.draw(st.integers(1, 36 - start)) for start in corner)
    for name, tensor in deferred(build).named_parameters():
        values = part_of(tensor.detach(), corner, shape).clone().cpu()
        whole = getattr(expected, name).detach()
        torch.testing.assert_close(
            values, part_of(whole, corner, shape), rtol=0, atol=0, equal_nan=True
        )


PLACES = st.lists(st.tuples(st.integers(1, 6), st.integers(0, 40)), max_size=3).flatmap(
    lambda axes: st.integers(0, 30).map(
        lambda offset: Place(tuple(x[0] for x in axes), tuple(x[1] for x in axes), offset)
    )
)


def elements(place, memory):
    return memory.as_strided(*place)


@settings(max_examples=10 * settings.default.max_examples)
@given(PLACES, PLACES)
def test_the_pieces_of_a_view_are_its_elements_in_a_region(wanted, view):
    memory = torch.arange(700)
    region, inside = packed(wanted)
    flat = elements(region, memory).flatten().clone()
    seen = torch.zeros(view.shape, dtype=int)
    assert region.is_nested and torch.equal(elements(inside, flat), elements(wanted, memory))
    for corner, place in pieces(region, view):
        assert torch.equal(elements(place, flat), elements(view.part(corner, place.shape), memory))
        part_of(seen, corner, place.shape).add_(1)
    assert np.array_equal(seen, np.isin(elements(view, memory), flat))


def test_a_deferred_model_trains_as_a_built_one():
    models = onb.materialize(deferred(MODELS["LSTM"])), patched(MODELS["LSTM"])
    for model in models:
        model(torch.ones(3, 40))[0].sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    assert_same_values(*models)
