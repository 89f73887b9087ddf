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


def _text(name, head="Model", **more):
    kind, config = getattr(hf, f"{name}{head}"), getattr(hf, f"{name}Config")
    return lambda: kind(config(**_DECODER | more))


def _vit_with_gpt2():
    parts = (
        hf.ViTConfig(**_HEADS, image_size=32),
        hf.GPT2Config(n_embd=48, n_layer=1, n_head=4, **_WORDS),
    )
    return hf.VisionEncoderDecoderModel(
        hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    )


def _llava():
    parts = hf.CLIPVisionConfig(**_HEADS, image_size=64), hf.LlamaConfig(**_DECODER)
    return hf.LlavaForConditionalGeneration(
        hf.LlavaConfig(vision_config=parts[0], text_config=parts[1])
    )


def _normalised():
    changes = nn.utils.parametrizations
    return nn.Sequential(
        changes.weight_norm(nn.Conv1d(40, 64, 3)),
        changes.spectral_norm(nn.Linear(64, 64)),
        changes.orthogonal(nn.Linear(48, 64)),
        nn.EmbeddingBag(99, 64, padding_idx=5),
        nn.BatchNorm2d(2048),
    )


_SEQ2SEQ = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1, **_WORDS}
_SEQ2SEQ |= {f"{side}_attention_heads": 4 for side in ("encoder", "decoder")}
_IMAGES = {**_HEADS, "image_size": 32, "patch_size": 8}
_SOUNDS = {**_HEADS, "conv_dim": [32] * 7, "num_conv_pos_embeddings": 16}

MORE_ARCHITECTURES = {
    "Qwen3": _text("Qwen3", "ForCausalLM", head_dim=16, tie_word_embeddings=True),
    "Gemma 2": _text("Gemma2", "ForCausalLM", head_dim=16),
    "Phi-3": _text("Phi3"),
    "GPT-NeoX": _text("GPTNeoX"),
    "GPT-J": _text("GPTJ", rotary_dim=8),
    "OLMoE": _text("Olmoe", "ForCausalLM", num_experts=4, num_experts_per_tok=2),
    "Qwen2-MoE": _text("Qwen2Moe", num_experts=4, moe_intermediate_size=32),
    "ModernBERT": _text("ModernBert", cls_token_id=1, sep_token_id=2),
    "DeBERTa": _text("DebertaV2"),
    "Mamba": _text("Mamba", "ForCausalLM"),
    "Mamba 2": _text("Mamba2", num_heads=8, head_dim=16, n_groups=1),
    "RWKV": _text("Rwkv", "ForCausalLM"),
    "T5": lambda: hf.T5ForConditionalGeneration(hf.T5Config(d_model=64, num_layers=1, **_WORDS)),
    "Marian": lambda: hf.MarianMTModel(hf.MarianConfig(**_SEQ2SEQ, decoder_start_token_id=1)),
    "Whisper": lambda: hf.WhisperForConditionalGeneration(hf.WhisperConfig(**_SEQ2SEQ)),
    "wav2vec 2": lambda: hf.Wav2Vec2Model(hf.Wav2Vec2Config(**_SOUNDS)),
    "EnCodec": lambda: hf.EncodecModel(hf.EncodecConfig(num_filters=4, hidden_size=32)),
    "DINOv2": lambda: hf.Dinov2Model(hf.Dinov2Config(**_IMAGES)),
    "MAE": lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**_IMAGES)),
    "SigLIP": lambda: hf.SiglipVisionModel(hf.SiglipVisionConfig(**_IMAGES)),
    "Swin": lambda: hf.SwinModel(hf.SwinConfig(embed_dim=24, depths=[1, 1], num_heads=[2, 2])),
    "ConvNeXt": lambda: hf.ConvNextModel(hf.ConvNextConfig(hidden_sizes=[32] * 4, depths=[1] * 4)),
    "LLaVA": _llava,
    "ViT with GPT-2": _vit_with_gpt2,
    "Llama in bfloat16": lambda: hf.AutoModel.from_config(
        hf.LlamaConfig(**_DECODER), dtype="bfloat16"
    ),
    "Transformer": lambda: nn.Transformer(64, 4, 2, 2, 96, batch_first=True),
    "normalised layers": _normalised,
}
