"""torch's own sample inputs and expected errors, for its random operations, under the patch."""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import oceannb as onb

pytestmark = [pytest.mark.exhaustive, pytest.mark.filterwarnings("ignore")]

NAMES = """
    bernoulli cauchy exponential geometric log_normal multinomial normal uniform randn randint
    rand_like randn_like randint_like nn.functional.dropout nn.functional.dropout2d
    nn.functional.dropout3d nn.functional.alpha_dropout nn.functional.feature_alpha_dropout
    nn.functional.rrelu native_dropout_backward svd_lowrank
""".split()  # noqa: SIM905


def operations(name):
    from torch.testing._internal.common_methods_invocations import op_db  # slow to import

    found = [operation for operation in op_db if operation.name == name]
    assert found
    return found


def outcome(operation, sample):
    """All that a call shows but its values."""
    first, args, kwargs = tree_map_only(
        torch.Tensor, torch.clone, (sample.input, sample.args, sample.kwargs)
    )
    try:
        result = operation(first, *args, **kwargs)
    except (RuntimeError, TypeError, ValueError) as error:
        return type(error), str(error)[:80]
    return [(x.shape, x.stride(), x.dtype, x.requires_grad) for x in tree_leaves(result)]


@pytest.mark.parametrize("name", NAMES)
def test_samples_give_the_same_kinds_of_result_and_the_same_errors(name):
    for operation in operations(name):
        samples = [
            sample
            for dtype in operation.supported_dtypes("cpu")
            for sample in operation.sample_inputs("cpu", dtype, dtype.is_floating_point)
        ]
        samples += [sample.noncontiguous() for sample in samples]
        if operation.error_inputs_func:
            samples += [error.sample_input for error in operation.error_inputs("cpu")]
        expected = [outcome(operation, sample) for sample in samples]
        with onb.patch_torch():
            assert [outcome(operation, sample) for sample in samples] == expected != []
