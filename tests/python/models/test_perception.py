"""Hugging Face's vision and speech models, unmodified, against PyTorch."""

import pytest
import torch
import transformers
from hugging_face import assert_trains_like_pytorch
from perception import MODELS, tiny
from support import assert_close

import shardwright as sw

# The first products of attention and of the MLP. Propagation splits the rest of each.
COLUMNS = ("q_proj", "query", "fc1", "up_proj", "intermediate_dense")
ROWS = ("o_proj", "out_proj", "output.dense", "fc2", "down_proj", "output_dense")


def weights_of(model, layers):
    suffixes = tuple(f".{layer}.weight" for layer in layers)
    return [name for name, _ in model.named_parameters() if name.endswith(suffixes)]


@pytest.mark.parametrize("name", MODELS)
def test_trains_on_2_by_2(name):
    model, draw_batch = tiny(name)
    batch = draw_batch()
    inputs = {key: x for key, x in batch.items() if torch.is_tensor(x)}
    shard = {key: ["data", *[None] * (x.dim() - 1)] for key, x in inputs.items()}
    shard |= {weight: ["model", None] for weight in weights_of(model, COLUMNS)}
    step = sw.compile(model, (), batch, grad=True, mesh={"data": 2, "model": 2}, shard=shard)
    assert_trains_like_pytorch(step, model, batch)

    shardings = {x["name"]: x["sharding"] for x in step.report()["tensors"]}
    rows = [x for x in weights_of(model, ROWS) if ".head.attention." not in x]
    assert len(rows) >= 2
    assert {x: shardings[x] for x in rows} == {x: [[], ["model"]] for x in rows}


@pytest.mark.pretrained
def test_pretrained_vit():
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    images = torch.rand(2, 3, 224, 224) * 2 - 1
    shard = {weight: ["model", None] for weight in weights_of(model, COLUMNS)}
    step = sw.compile(model, (images,), mesh={"model": 2}, shard=shard)
    with torch.no_grad():
        assert_close(step(images).logits, model(images).logits)


@pytest.mark.pretrained
def test_pretrained_whisper():
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    chirp = torch.sin(torch.arange(48000.0) ** 2 / 1e5).numpy()
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    batch = dict(extract(chirp, sampling_rate=16000, return_tensors="pt"))
    batch["decoder_input_ids"] = torch.tensor([[50258, 50259, 50359, 50363, 440, 1333]])
    # The sound is split in time, so its convolutions exchange halos.
    shard = {"input_features": [None, None, "time"]}
    step = sw.compile(model, (), batch, mesh={"time": 2}, shard=shard)
    with torch.no_grad():
        assert_close(step(**batch).logits, model(**batch).logits)
