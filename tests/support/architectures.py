"""Small versions of real models, which initialise themselves with their authors' code."""

import transformers as hf
from torch import nn

_LAYERS = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
_HEADS = {**_LAYERS, "num_attention_heads": 4}
_WORDS = {"vocab_size": 301, "pad_token_id": 3, "bos_token_id": 1, "eos_token_id": 2}
_DECODER = {**_HEADS, **_WORDS, "num_key_value_heads": 2}

ARCHITECTURES = {
    "Llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**_DECODER)),
    "GPT-2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=64, n_layer=2, n_head=4, **_WORDS)),
    "BERT": lambda: hf.BertForMaskedLM(hf.BertConfig(**_HEADS, **_WORDS)),
    "Mixtral": lambda: hf.MixtralForCausalLM(hf.MixtralConfig(**_DECODER, num_local_experts=3)),
    "ResNet": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=16, hidden_sizes=[64, 128], depths=[1, 2], num_labels=50)
    ),
    "ViT": lambda: hf.ViTForImageClassification(hf.ViTConfig(**_HEADS, image_size=32)),
    "LSTM": lambda: nn.LSTM(40, 64, 2, bidirectional=True, proj_size=20),
}
