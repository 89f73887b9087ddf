"""Real architectures, built under `patch_torch`, against the same built by torch alone."""

import pytest
import scipy.stats
import torch

import oceannb as onb

from .support.architectures import ARCHITECTURES


def built(name, seed):
    torch.manual_seed(seed)
    return ARCHITECTURES[name]().state_dict(keep_vars=True)


def ties(tensors):
    return [[other for other in tensors if tensors[other] is x] for x in tensors.values()]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_has_its_authors_initialisation(name):
    theirs, another = built(name, 1), built(name, 2)
    with onb.patch_torch():
        ours, again = built(name, 1), built(name, 1)
    assert list(ours) == list(theirs) and ties(ours) == ties(theirs)

    for key, tensor in ours.items():
        assert torch.equal(tensor, again[key])
        assert tensor.requires_grad == theirs[key].requires_grad
        is_fixed = theirs[key] == another[key]  # padding rows, biases, norms and buffers
        assert torch.equal(tensor[is_fixed], theirs[key][is_fixed]), key
        drawn = [x.detach()[~is_fixed].numpy() for x in (tensor, theirs[key])]
        if drawn[0].size:
            assert (drawn[0] != drawn[1]).mean() > 0.99, key
            assert scipy.stats.ks_2samp(*drawn, method="asymp").pvalue > 1e-5, key
        if drawn[0].size > 2000:
            assert drawn[0].std() == pytest.approx(drawn[1].std(), rel=0.08), key


def test_padding_rows_ties_and_unsaved_buffers():
    plain = ARCHITECTURES["Llama"]()
    with onb.patch_torch():
        llama, bert = ARCHITECTURES["Llama"](), ARCHITECTURES["BERT"]()
    for model in (llama, bert):
        words = model.get_input_embeddings().weight
        assert words.any(dim=1).tolist() == [row != 3 for row in range(301)]
    assert bert.get_output_embeddings().weight is words
    assert torch.equal(llama.model.rotary_emb.inv_freq, plain.model.rotary_emb.inv_freq)
