"""Shrinks a default configuration, by what the names of its settings suggest."""

import dataclasses
import re
from typing import Any, NamedTuple

import transformers
from settings import SETTINGS

VOCABULARY, WIDTH, HEADS = 131, 32, 4
_MAX_LAYERS = 4


class Shrinking(NamedTuple):
    """One way to shrink. The zoo takes the first with which PyTorch runs the model."""

    # All widths become equal, or else are divided by this, which keeps their ratios.
    divisor: int | None
    # None keeps the sizes of images, patches and windows.
    image: int | None
    # For the models that pick layers by their numbers.
    keeps_layers: bool = False


SHRINKINGS = (
    Shrinking(None, 32),
    Shrinking(8, 64),
    Shrinking(None, 64, keeps_layers=True),
    Shrinking(None, None),
    Shrinking(8, None),
)

# For the settings that a default leaves at None, although the model needs them.
_NEEDED = {"head_dim": WIDTH // HEADS, "num_key_value_heads": HEADS, "vocab_size": VOCABULARY}

_LAYERS = (
    r"(.*_)?(num|n)_(\w+_)?(layers?|blocks)|(\w+_)?(encoder|decoder|[lxr])_layers|layers|depth"
    r"|depths|resampler_depth|stage_numb_of_layers|num_block_repeats|block_sizes"
)
_KEPT = (
    r"num_feat_extract_layers|.*(kernel|stride|padding|dilation|ratio|factor|rates|scale).*"
    r"|(num|in|input|stem)_channels|feature_size|.*_(indices|indexes|idx|offset)|.*pool.*_shape"
)
_DERIVED = ("qk_head_dim", "block_types", "full_attn_idxs", "moe_layers")
_HEAD_WIDTH = r".*(head_dim|head_size|d_head|dim_head)|d_kv|kv_channels|key_dim"
_WIDTH = r".*(size|dim|channel|width|units|rank|embd|filters|features).*|d_\w+|.*_d_\w+|dff"

# The first pattern that matches a whole name gives the most that its numbers may be.
_LIMITS = {
    r"type_vocab_sizes?|(\w+_)?(max_position_embeddings|positions)|n_ctx|max_seq_len": 256,
    r".*vocab_size.*|num_embeddings|num_hash_buckets": VOCABULARY,
    r"codebook_size": 128,
    r"first_k_dense_replace|moe_layer_(start|end)_index|(n|num)_shared_experts|topk_group": 1,
    r"(attn|expert)_layer_offset|n_groups|mamba_n_groups|num_dense_layers": 1,
    r"(attn|expert)_layer_period|n_group|.*experts_per_tok.*|moe_k|moe_topk|top_k_experts": 2,
    r".*_experts|zero_expert_num|sliding_window(_size)?|(mamba_|attention_)?chunk_size": 4,
    r"num_conv_pos_embedding(s|_groups)|num_groups|index_topk|rotary_dim": 4,
    r".*(d_state|state_size)|num_queries|num_query_tokens": 8,
    r"(\w+_)?(intermediate_size|ffn_dim|mlp_dim)|d_ff|dim_ff|d_inner": 48,
}


def shrink(config: Any, how: Shrinking) -> Any:
    """A new configuration, in which what the constructor derives is derived again."""
    fields = {x.name: x.default for x in dataclasses.fields(config) if x.init}
    values = {name: vars(config)[name] for name in fields if name in vars(config)}
    per_layer = {} if how.keeps_layers else _choose_layers(config, values)
    small = {}
    for name, value in values.items():
        if isinstance(value, transformers.PreTrainedConfig):
            small[name] = shrink(value, how)
        elif name in per_layer:
            small[name] = per_layer[name]
        elif value is None:
            small[name] = _NEEDED.get(name)
        elif name not in _DERIVED or fields[name] is not None:
            small[name] = _shrink_value(name, value, values, how)
    return type(config)(**small | SETTINGS.get(config.model_type or type(config).__name__, {}))


def _choose_layers(config: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Where lists describe each layer, keeps one layer of each sort."""
    key = config.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    count = getattr(config, key, None)
    lists = {
        name: value
        for name, value in values.items()
        if isinstance(value, list | tuple) and len(value) == count
        if "layer" in name or count > 2 * _MAX_LAYERS
    }
    if not lists:
        return {}
    sorts = [repr(layer) for layer in zip(*lists.values(), strict=True)]
    kept = sorted({*map(sorts.index, sorts)})[:_MAX_LAYERS]
    kept = kept if len(kept) > 1 else range(min(2, count))
    chosen = {name: type(x)(x[i] for i in kept) for name, x in lists.items()}
    chosen |= {name: [HEADS] * len(kept) for name in lists if "heads" in name}
    chosen |= {name: [WIDTH] * len(kept) for name in lists if name.endswith("_size")}
    return chosen | ({key: len(kept)} if key in values else {})


def _shrink_value(name: str, value: Any, siblings: dict[str, Any], how: Shrinking) -> Any:
    if isinstance(value, list | tuple):
        if name == "depths" and not how.keeps_layers:
            return type(value)(min(x, 1 + (i == 0)) for i, x in enumerate(value))
        return type(value)(_shrink_value(name, x, siblings, how) for x in value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if re.search(r"drop|jitter|noise|mask_(time|feature)_prob", name):
        return type(value)(0)
    if isinstance(value, float) or value <= 1:
        return value
    if re.search(r"token_(id|index)|(bos|eos|pad|start|end)_id", name):
        return _shrink_token(value, siblings)
    for pattern, limit in _LIMITS.items():
        if re.fullmatch(pattern, name):
            return min(value, limit)
    if re.fullmatch(_KEPT, name):
        return value
    if re.fullmatch(_LAYERS, name):
        return value if how.keeps_layers else min(value, 2)
    if re.search(r"image_size|img_size|patch_size|window_size", name):
        limit = how.image if name.startswith("im") or "_image" in name else 8
        return min(value, limit) if how.image else value
    return _shrink_width(name, value, siblings, how)


def _shrink_token(token: int, siblings: dict[str, Any]) -> int:
    """Special tokens stay different, and come to lie above those that the batches have."""
    if token < 4:
        return token
    ids = {x for name, x in siblings.items() if "token" in name and isinstance(x, int)}
    return VOCABULARY - 1 - sum(x > token for x in ids)


def _shrink_width(name: str, value: int, siblings: dict[str, Any], how: Shrinking) -> int:
    is_heads = re.search(r"heads|n_head$", name) and not re.fullmatch(_HEAD_WIDTH, name)
    if how.divisor:
        is_wide = re.fullmatch(_WIDTH, name) and not is_heads and value % how.divisor == 0
        return value // how.divisor if is_wide and value >= 32 else value
    if is_heads:
        is_shared = re.search("key_value|kv_", name) and value != siblings.get(
            "num_attention_heads"
        )
        return HEADS // 2 if is_shared else HEADS
    if re.fullmatch(_HEAD_WIDTH, name):
        return WIDTH // HEADS
    return min(value, WIDTH) if re.fullmatch(_WIDTH, name) else value
