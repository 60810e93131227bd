"""By model type, the values of a tiny configuration that no general shrinking finds.

Some defaults do not run in PyTorch at any size, and some leave out the model's own sort of layer.
"""

from typing import Any

_EXPERTS = {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2}
_HYBRID = ["linear_attention", "full_attention"]
_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16}
_SMALL_NET = {"width_coefficient": 0.25, "depth_coefficient": 0.1, "hidden_dim": 320}


def _rotary(*sections: int, **others: Any) -> dict[str, Any]:
    return {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections), **others}


SETTINGS: dict[str, dict[str, Any]] = {
    "align_vision_model": _SMALL_NET,
    "bamba": _MAMBA | {"attn_layer_indices": [1]},
    "blt": {"encoder_hash_byte_group_vocab": 131},
    "cohere_compass_text": {"rope_parameters": {"full_attention": _rotary(1, 1, 2)}},
    "cpmant": {"init_std": 0.02},
    "DbrxAttentionConfig": {"rope_theta": 1e4, "clip_qkv": 8.0},
    "DbrxFFNConfig": {"moe_top_k": 2},
    "deepseek_v2": _EXPERTS,
    "dots1": _EXPERTS,
    "efficientnet": _SMALL_NET,
    "gemma3": {"mm_tokens_per_image": 4},
    "gemma3n_text": {"num_kv_shared_layers": 1},
    "glm4v_moe_text": {"rope_parameters": _rotary(1, 1, 0, partial_rotary_factor=0.5)},
    "glm5_next_text": {"index_kpool": 2},
    # A smaller image leaves each query one key, so that queries and keys would not matter.
    "glpn": {"image_size": 64},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "granitemoehybrid": _MAMBA | {"layer_types": _HYBRID},
    "hrm_text": {"num_layers_per_stack": None, "num_hidden_layers": 1, "L_cycles": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "musicgen_decoder": {"num_codebooks": 1},
    "musicgen_melody_decoder": {"num_codebooks": 1},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 8,
        "indexer_budget": 4,
        "indexer_compress_ratio": 2,
    },
    "reformer": {"axial_pos_shape": (2, 4), "axial_pos_embds_dim": (8, 24), "hash_seed": 0},
    "shieldgemma2": {"mm_tokens_per_image": 4},
    "t5gemma2_encoder": {"mm_tokens_per_image": 4},
    # With sdpa and no padding, its decoder is not causal unless it is traced.
    "umt5": {"attn_implementation": "eager"},
    "vit_mae": {"mask_ratio": 0.0},
    "xmod": {"default_language": "en_XX"},
    "zamba": {
        "layers_block_type": ["linear_attention", "hybrid", "hybrid"],
        "num_hidden_layers": 3,
        "attention_hidden_size": None,
        "attention_head_dim": None,
    },
}
SETTINGS |= {
    f"{family}_text": {"rope_parameters": _rotary(2, 1, 1)}
    for family in ("cosmos3_edge", "glm4v", "glm_image", "glm_ocr", "qwen2_5_vl", "qwen2_vl")
}
