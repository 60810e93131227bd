"""Makes the arguments of a model's forward(), from its signature and its configuration."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
from catalog import Architecture
from configs import VOCABULARY

# Two devices divide neither evenly.
ROWS = 3
LENGTH = 8
_SAMPLES, _FRAMES = 1600, 32

Batch = dict[str, Any]


def propose_batches(
    model: Any, architecture: Architecture, image: int | None
) -> Iterator[list[Batch]]:
    """For each guess at the inputs, a batch with labels if the head takes any, and one without."""
    accepted = inspect.signature(model.forward).parameters
    for inputs in _propose_inputs(model, architecture, accepted, image or 224):
        if "use_cache" in accepted:
            inputs["use_cache"] = False
        extra = _make_labels(model, architecture, accepted, inputs)
        yield [inputs | extra, inputs] if extra else [inputs]


def _look_up(config: Any, *names: str, part: str = "") -> Any:
    """The first of those settings, in the sub-configurations named like `part`, or in `config`."""
    inner = [x for key, x in vars(config).items() if hasattr(x, "sub_configs") and part in key]
    for owner in (*inner, config) if part else (config, *inner):
        for name in names:
            value = getattr(owner, name, None) if owner is config else _look_up(owner, name)
            if value is not None:
                return value
    return None


def _tokens(model: Any, length: int = LENGTH) -> torch.Tensor:
    size = _look_up(model.config, "vocab_size", part="text") or VOCABULARY
    return torch.randint(4, max(5, min(size, 100)), (ROWS, length))


def _padding(length: int) -> torch.Tensor:
    """The first row is full, and the others lack one element more each."""
    return (torch.arange(length) < length - torch.arange(ROWS)[:, None]).long()


def _propose_inputs(model: Any, architecture: Architecture, accepted: Any, image: int) -> Any:
    text: Batch = {}
    if "input_ids" in accepted:
        text["input_ids"] = _tokens(model)
        if "attention_mask" in accepted:
            text["attention_mask"] = _padding(LENGTH)
    if "qformer_input_ids" in accepted:
        text["qformer_input_ids"] = _tokens(model)
    if "decoder_input_ids" in accepted:
        text["decoder_input_ids"] = _tokens(model, LENGTH - 2)
    if "bbox" in accepted:
        text["bbox"] = torch.randint(30, (ROWS, LENGTH, 4)).sort().values
    media = [] if architecture.head == "CAUSAL_LM" else list(_propose_media(model, accepted, image))
    for medium in media:
        for inputs in _place_among_tokens(model, text, medium):
            yield inputs | medium
    if not media:
        yield text


def _propose_media(model: Any, accepted: Any, image: int) -> Iterator[Batch]:
    config = model.config
    if "grid_thw" in accepted and "hidden_states" in accepted:
        patches = _make_patches(config, accepted)
        yield {"hidden_states": patches.pop("pixel_values"), **patches}
    for name in ("pixel_values", "pixel_values_videos"):
        if name in accepted:
            size = _look_up(config, "image_size", "img_size", part="vision") or image
            size = tuple(size) if isinstance(size, list | tuple) else (size, size)
            channels = _look_up(config, "num_channels", "in_channels", part="vision")
            shape = (channels if isinstance(channels, int) else 3, *size)
            if "image_grid_thw" in accepted or "grid_thw" in accepted:
                yield _make_patches(config, accepted)
            sizes = (
                {"image_sizes": torch.tensor([size] * ROWS)} if "image_sizes" in accepted else {}
            )
            yield {name: torch.randn(ROWS, *shape)}
            if sizes:
                yield {name: torch.randn(ROWS, *shape)} | sizes
            frames = _look_up(config, "num_frames", "frames_per_clip") or 2
            yield {name: torch.randn(ROWS, frames, *shape)} | sizes
            return
    bins = _look_up(
        config, "num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel"
    )
    if "input_features" in accepted:
        frames = 2 * (_look_up(config, "max_source_positions") or _FRAMES // 2)
        masks = [x for x in ("input_features_mask", "feature_attention_mask") if x in accepted]
        for shape, length in (((_FRAMES, bins or 80), _FRAMES), ((bins or 80, frames), frames)):
            mask = dict.fromkeys(masks, torch.ones(ROWS, length, dtype=torch.long))
            yield {"input_features": torch.randn(ROWS, *shape)} | mask
    if "input_values" in accepted:
        yield {"input_values": torch.randn(ROWS, _SAMPLES)}
        yield {"input_values": torch.randn(ROWS, 1, _SAMPLES)}
        if bins:
            yield {"input_values": torch.randn(ROWS, _look_up(config, "max_length") or 32, bins)}


def _make_patches(config: Any, accepted: Any) -> Batch:
    """Images of 4 x 4 patches, for the models that take all patches as the rows of one matrix."""
    side = _look_up(config, "patch_size", part="vision")
    depth = _look_up(config, "temporal_patch_size", part="vision") or 1
    grid = "image_grid_thw" if "image_grid_thw" in accepted else "grid_thw"
    return {
        "pixel_values": torch.randn(ROWS * 16, 3 * depth * side * side),
        grid: torch.tensor([[1, 4, 4]] * ROWS),
    }


def _place_among_tokens(model: Any, text: Batch, medium: Batch) -> Iterator[Batch]:
    """Gives the text a placeholder for each vector that the model makes of an image or a sound."""
    sort = "image" if "pixel_values" in medium else "audio"
    token = _look_up(model.config, f"{sort}_token_id", f"{sort}_token_index")
    encode = getattr(model, f"get_{sort}_features", None)
    if "input_ids" not in text or token is None or encode is None:
        yield text
        return
    try:
        with torch.no_grad():
            features = encode(**medium)
        features = getattr(features, "pooler_output", features)
        count = sum(x.numel() // x.shape[-1] for x in features) // ROWS
    except Exception:
        count = 1  # The call of the whole model will say what is wrong.
    ids = text["input_ids"]
    ids = torch.cat([ids[:, :1], torch.full((ROWS, count), token), ids[:, 1:]], 1)
    placed = text | {"input_ids": ids, "attention_mask": _padding(ids.shape[1])}
    if "mm_token_type_ids" in inspect.signature(model.forward).parameters:
        placed["mm_token_type_ids"] = (ids == token).long()
    yield placed


def _make_labels(model: Any, architecture: Architecture, accepted: Any, inputs: Batch) -> Batch:
    if "return_loss" in accepted:
        return {"return_loss": True}
    if "labels" not in accepted or not architecture.head:
        return {}
    if architecture.head.endswith("CLASSIFICATION"):
        return {"labels": torch.arange(ROWS) % 2}
    if architecture.head == "CTC":
        return {"labels": _tokens(model, 2)}
    ids = inputs.get("decoder_input_ids", inputs.get("input_ids"))
    if ids is None:
        return {}
    return {"labels": _tokens(model, ids.shape[1]).masked_fill(_padding(ids.shape[1]) == 0, -100)}
