"""Relatives of GPT-2 import unmodified and give PyTorch's gradients."""

import pytest
import torch
import transformers
from support import LENGTH, VOCABULARY, assert_close, perturbed, pytorch_gradients, token_batch

import shardwright as sw

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_key_value_heads=2, **SIZES))


def bert():
    rates = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return transformers.BertForMaskedLM(transformers.BertConfig(**SIZES, **rates))


def bart():
    """A rate of 1 makes its LayerDrop skip the encoder's layer every time."""
    sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 48}
    stacks = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = transformers.BartConfig(
        vocab_size=VOCABULARY, d_model=32, dropout=0.0, encoder_layerdrop=1.0, **stacks
    )
    return transformers.BartForConditionalGeneration(config)


@pytest.mark.parametrize("make", [llama, bert, bart])
def test_gradients_with_a_padding_mask(make):
    model, batch = perturbed(make()), token_batch()
    lengths = torch.randint(1, LENGTH + 1, (len(batch["input_ids"]), 1))
    batch["attention_mask"] = (torch.arange(LENGTH) < lengths).long()
    plan = {"mesh": {"data": 2}, "shard": {"input_ids": ["data", None]}}
    loss, gradients = sw.compile(model, (), batch, grad=True, **plan)(**batch)
    expected_loss, expected = pytorch_gradients(model, **batch)
    assert_close(loss, expected_loss)
    for name, gradient in gradients.items():
        if expected[name] is None:
            assert not gradient.any(), name
        elif name.endswith(("key.bias", "k_proj.bias")):  # Zero, but for rounding.
            assert gradient.abs().max() < 1e-6, name
        else:
            assert_close(gradient, expected[name], name=name)
