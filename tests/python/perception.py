"""Tiny configurations of Hugging Face's vision and speech models, and their batches."""

import torch
import transformers
from support import perturbed

BATCH, LENGTH, VOCABULARY, SIDE, PATCH = 4, 7, 64, 16, 4

_STACK = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}
_VISION = _STACK | {"image_size": SIDE, "patch_size": PATCH}
_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 3}
_TOWERS = {"text_config": _STACK | _TOKENS, "vision_config": _VISION}
_IMAGE_TOKEN = VOCABULARY - 1


def _pixels(side=SIDE):
    return {"pixel_values": torch.randn(BATCH, 3, side, side)}


def _classified(side=SIDE):
    return _pixels(side) | {"labels": torch.randint(5, (BATCH,))}


def _ids():
    return torch.randint(4, _IMAGE_TOKEN, (BATCH, LENGTH))


def _captioned():
    ids = _ids().index_fill(1, torch.tensor(LENGTH - 2), _TOKENS["eos_token_id"])
    return _pixels() | {"input_ids": ids, "return_loss": True}


def _illustrated():
    patches = torch.full((BATCH, (SIDE // PATCH) ** 2), _IMAGE_TOKEN)
    ids = torch.cat([_ids()[:, :2], patches, _ids()], 1)
    return _pixels() | {"input_ids": ids, "labels": ids.masked_fill(ids == _IMAGE_TOKEN, -100)}


def _spoken():
    real = torch.arange(400) < torch.tensor([400, 250, 320, 399])[:, None]
    labels = torch.randint(1, VOCABULARY, (BATCH, 5))
    labels[1, 3:] = -100
    return {
        "input_values": torch.randn(BATCH, 400),
        "attention_mask": real.long(),
        "labels": labels,
    }


_DROPOUTS = ["hidden", "activation", "attention", "feat_proj", "final"]

# The class, its settings, and what draws a batch.
MODELS = {
    "vit": ("ViTForImageClassification", _VISION | {"num_labels": 5}, _classified),
    # Images of another size make it interpolate its positions.
    "dinov2": (
        "Dinov2ForImageClassification",
        _VISION | {"num_labels": 5},
        lambda: _classified(SIDE + 2 * PATCH),
    ),
    "swin": (
        "SwinForImageClassification",
        {"image_size": SIDE, "patch_size": 2, "embed_dim": 16, "depths": [2, 1]}
        | {"num_heads": [2, 4], "window_size": 4, "drop_path_rate": 0.0, "num_labels": 5},
        _classified,
    ),
    "clip": ("CLIPModel", _TOWERS | {"projection_dim": 16}, _captioned),
    "siglip": ("SiglipModel", _TOWERS, _captioned),
    "llava": (
        "LlavaForConditionalGeneration",
        {
            "text_config": _STACK | _TOKENS | {"model_type": "llama", "num_key_value_heads": 2},
            "vision_config": _VISION | {"model_type": "clip_vision_model"},
            "image_token_index": _IMAGE_TOKEN,
            "vision_feature_layer": -1,
        },
        _illustrated,
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        _TOKENS
        | {"d_model": 32, "num_mel_bins": 8, "decoder_start_token_id": 2}
        | {"max_source_positions": 10, "max_target_positions": 16}
        | {
            f"{side}_{key}": size
            for side in ("encoder", "decoder")
            for key, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 48}.items()
        },
        lambda: {"input_features": torch.randn(BATCH, 8, 20), "labels": _ids()},
    ),
    "wav2vec2": (
        "Wav2Vec2ForCTC",
        _STACK
        | _TOKENS
        | {"conv_dim": [8, 8, 8], "conv_kernel": [10, 3, 2], "conv_stride": [5, 2, 2]}
        | {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
        | {f"{name}_dropout": 0.0 for name in _DROPOUTS}
        | {"layerdrop": 0.0, "apply_spec_augment": False},
        _spoken,
    ),
}


def tiny(name):
    """The model, in training mode, and what draws a batch for it."""
    class_name, settings, draw_batch = MODELS[name]
    kind = getattr(transformers, class_name)
    return perturbed(kind(kind.config_class(**settings))).train(), draw_batch
