"""Tiny configurations of Hugging Face's models, their batches and their plans."""

import torch
import transformers
import yaml
from support import (
    BATCH,
    LENGTH,
    PLANS,
    VOCABULARY,
    assert_close,
    perturbed,
    pytorch_gradients,
    token_batch,
)

HEADS, GROUPS, WIDTH = 4, 2, 32

_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "max_position_embeddings": 16,
}
_DECODER = _SIZES | {"num_key_value_heads": GROUPS}
_ENCODER = _SIZES | {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
_TWO_STACKS = {
    "vocab_size": VOCABULARY,
    "d_model": WIDTH,
    "dropout": 0.0,
    "max_position_embeddings": 16,
} | {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in {"layers": 1, "attention_heads": HEADS, "ffn_dim": 48}.items()
}
_MIXTURE = _DECODER | {"num_experts_per_tok": 2, "intermediate_size": 12}
_MIXTURE |= {"experts_implementation": "eager"}
_QWEN_MIXTURE = _MIXTURE | {"num_experts": 6, "moe_intermediate_size": 10}
_DEEPSEEK = _MIXTURE | {
    "num_hidden_layers": 2,
    "first_k_dense_replace": 1,
    "num_key_value_heads": HEADS,
    "moe_intermediate_size": 10,
    "n_routed_experts": 8,
    "n_group": 4,
    "topk_group": 2,
    "kv_lora_rank": 8,
    "q_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 4,
    "v_head_dim": 6,
}

_MODELS = {
    "llama": ("LlamaForCausalLM", _DECODER),
    "bert": ("BertForMaskedLM", _ENCODER),
    "bart": ("BartForConditionalGeneration", _TWO_STACKS),
    "mistral": ("MistralForCausalLM", _DECODER | {"sliding_window": 4}),
    "qwen2": ("Qwen2ForCausalLM", _DECODER),
    "gpt_neox": ("GPTNeoXForCausalLM", _SIZES),
    "roberta": ("RobertaForMaskedLM", _ENCODER),
    "distilbert": (
        "DistilBertForMaskedLM",
        _SIZES | {"hidden_dim": 48, "dropout": 0.0, "attention_dropout": 0.0},
    ),
    "mbart": ("MBartForConditionalGeneration", _TWO_STACKS),
    "mixtral": ("MixtralForCausalLM", _MIXTURE | {"num_local_experts": 4}),
    "qwen2_moe": ("Qwen2MoeForCausalLM", _QWEN_MIXTURE | {"shared_expert_intermediate_size": 16}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", _QWEN_MIXTURE | {"norm_topk_prob": True}),
    "deepseek_v3": ("DeepseekV3ForCausalLM", _DEEPSEEK),
    "gpt_oss": ("GptOssForCausalLM", _MIXTURE | {"num_local_experts": 4, "head_dim": 8}),
    "olmoe": ("OlmoeForCausalLM", _MIXTURE | {"num_experts": 5, "eos_token_id": 0}),
}


def configured(name, attention="sdpa", **changes):
    """The model as its constructor leaves it, on the default device."""
    class_name, settings = _MODELS[name]
    kind = getattr(transformers, class_name)
    return kind(kind.config_class(attn_implementation=attention, **settings | changes))


def tiny(name, attention="sdpa", **changes):
    return perturbed(configured(name, attention, **changes))


def padded_batch(number=0, left=False):
    """Rows have from 2 to all of their tokens; the rest is padding, and has no label."""
    batch = token_batch(number)
    lengths = 2 + (torch.arange(BATCH)[:, None] * 7 + number) % (LENGTH - 1)
    real = torch.arange(LENGTH) < lengths
    real = real.flip(1) if left else real
    return {
        "input_ids": batch["input_ids"],
        "attention_mask": real.long(),
        "labels": batch["labels"].masked_fill(~real, -100),
    }


def plan(name, mesh, **keys):
    """The model's plan from examples/plans, without the axes that `mesh` lacks."""
    shard = yaml.safe_load((PLANS / f"{name}_megatron.yaml").read_text())["shard"]
    kept = {
        pattern: [axis if axis in mesh else None for axis in dims]
        for pattern, dims in shard.items()
    }
    return {"mesh": mesh, "shard": kept, **keys}


def assert_trains_like_pytorch(step, model, batch):
    loss, gradients = step(**batch)
    expected_loss, expected = pytorch_gradients(model, **batch)
    assert_close(loss, expected_loss)
    assert_same_gradients(gradients, expected)


def assert_same_gradients(gradients, expected):
    assert set(gradients) == set(expected)
    for name, gradient in gradients.items():
        if expected[name] is None:
            assert not gradient.any(), name
        elif expected[name].abs().max() < 1e-7:  # A key's bias: zero, but for rounding.
            assert gradient.abs().max() < 1e-6, name
        else:
            assert_close(gradient, expected[name], name=name)
