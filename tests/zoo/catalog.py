"""The architectures of the installed transformers, each with the class that the zoo runs."""

import functools
from typing import NamedTuple

from transformers.models.auto import modeling_auto

CAUSAL = "causal language models"
TEXT = "other text models"
VISION = "vision"
SPEECH = "speech and audio"
MIXED = "several modalities"

# A model type gets the first head that it has, by the names of transformers' automatic classes.
_HEADS = (
    "SPEECH_SEQ_2_SEQ",
    "CTC",
    "IMAGE_TEXT_TO_TEXT",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "MASKED_LM",
    "CAUSAL_LM",
    "ZERO_SHOT_IMAGE_CLASSIFICATION",
    "IMAGE_CLASSIFICATION",
    "VIDEO_CLASSIFICATION",
    "AUDIO_CLASSIFICATION",
    "",
)

# These also run on a mesh with both axes.
NAMED = (
    *("mixtral", "qwen2_moe", "qwen3_moe", "deepseek_v3", "gpt_oss", "olmoe", "bloom", "mamba"),
    *("whisper", "wav2vec2", "vit", "dinov2", "swin", "clip", "siglip", "llava"),
)


class Architecture(NamedTuple):
    model_type: str
    head: str
    class_name: str


def _classes(head: str) -> dict[str, str]:
    table = getattr(modeling_auto, f"MODEL_{f'FOR_{head}_' if head else ''}MAPPING_NAMES")
    return {key: x if isinstance(x, str) else x[0] for key, x in table.items()}


@functools.cache
def list_architectures() -> dict[str, Architecture]:
    """By model type. A causal language model that is its type's second use is `TYPE:causal`."""
    others = sorted(
        name.removeprefix("MODEL_FOR_").removesuffix("_MAPPING_NAMES")
        for name in vars(modeling_auto)
        if name.startswith("MODEL_FOR_") and name.endswith("_MAPPING_NAMES")
    )
    found: dict[str, Architecture] = {}
    for head in (*_HEADS, *others):
        for model_type, class_name in _classes(head).items():
            architecture = Architecture(model_type, head, class_name)
            if model_type not in found:
                found[model_type] = architecture
            elif head == "CAUSAL_LM" and found[model_type].head != head:
                found[f"{model_type}:causal"] = architecture
    return dict(sorted(found.items()))


def find_kind(architecture: Architecture, modalities: object) -> str:
    """`modalities` is the `input_modalities` of its class."""
    given = {modalities} if isinstance(modalities, str) else set(modalities)
    if architecture.head == "CAUSAL_LM":
        return CAUSAL
    if "audio" in given and not given & {"image", "video"}:
        return SPEECH
    if given <= {"image", "video"}:
        return VISION
    return TEXT if given == {"text"} else MIXED
