"""A small Llama with dropout, for splitting its sequence."""

import hugging_face
import torch
from support import VOCABULARY

import shardwright as sw


def make_model(name="llama", attention="sdpa", dropout=0.2, **changes):
    """Two key heads: an all-to-all serves 2 shards, a ring 3, and both together 4 and 8."""
    torch.manual_seed(0)
    settings = {"max_position_embeddings": 64, "attention_dropout": dropout}
    return hugging_face.tiny(name, attention, **settings | changes).train()


def make_batch(kind="plain", length=48, rows=3, vocabulary=VOCABULARY):
    generator = torch.Generator().manual_seed(1)
    ids = torch.randint(vocabulary, (rows, length), generator=generator)
    batch = {"input_ids": ids, "labels": ids, "use_cache": False}
    places = torch.arange(length).expand(rows, -1)
    cuts = 3 + 7 * torch.arange(rows)[:, None]
    if kind == "packed":
        batch["position_ids"] = places % (cuts + 4)
    elif kind == "padded":
        real = places >= cuts
        batch |= {"attention_mask": real.long(), "labels": ids.masked_fill(~real, -100)}
    return batch


def split(shards):
    return {"mesh": {"sequence": shards}, "shard": {"input_ids": [None, "sequence"]}}


def gradients(model, batch, **plan):
    """With the loss among them."""
    loss, found = sw.compile(model, (), batch, grad=True, seed=3, **plan)(**batch)
    return {"loss": loss, **found}
