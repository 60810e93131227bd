"""What a step of a few tokens is traced from: the model's forward(), on a cache of fixed size."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, CacheLayerMixin, EncoderDecoderCache
from transformers.generation.utils import ALL_CACHE_NAMES
from transformers.modeling_outputs import BaseModelOutput

from shardwright.errors import Error
from shardwright.importer import markers
from shardwright.importer.builder import Shape

# The library's name for the cache among a model's arguments and results.
CACHE_KEY: str = ALL_CACHE_NAMES[0]
# The inputs that a step has beside the model's arguments, all scalars but the last.
CACHE_LENGTH, TOKEN_COUNT = "cache_length", "token_count"
SOURCE_LENGTH, SOURCE = "source_length", "source_states"

SELF, CROSS = f"{markers.CACHE}self.", f"{markers.CACHE}cross."

# The name, the shape and the type of each of some cache tensors.
CacheTypes = tuple[tuple[str, Shape, torch.dtype], ...]
Head = Callable[..., Mapping[str, torch.Tensor]]


@dataclass(frozen=True)
class Geometry:
    """The sizes of a cache."""

    layers: int
    rows: int
    capacity: int
    # For the encoder's output; 0 if there is no encoder.
    source_capacity: int = 0


@dataclass(frozen=True)
class Step:
    geometry: Geometry
    # The tokens of a row that one call takes, of which the first TOKEN_COUNT are real.
    width: int
    # The arguments of forward() that are not tensors.
    options: tuple[tuple[str, Any], ...]
    # Whether the logits are those of the last real token alone.
    keeps_last: bool
    # What an earlier step has stored of the encoder's output. If nothing, this one stores it.
    stored: CacheTypes = ()
    # Makes the results from the last logits and from the inputs named in `head_inputs`.
    head: Head | None = None
    head_inputs: tuple[str, ...] = ()


class _Layer(CacheLayerMixin):
    """`update` writes to `slots`, and gives all rows, of which the first `length` count."""

    is_compileable = True
    is_sliding = False

    def __init__(
        self,
        name: str,
        capacity: int,
        before: torch.Tensor | int,
        slots: torch.Tensor,
        length: torch.Tensor,
    ):
        super().__init__()  # type: ignore[no-untyped-call]
        self.is_initialized = True
        self._name, self._capacity = name, capacity
        self._before, self._slots, self._length = before, slots, length

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        pass

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if self.keys is not None or key_states.shape[-2] != len(self._slots):
            raise Error(
                f"the model does not add one key for each token to '{self._name}'; pass "
                "use_cache=False to generate()"
            )
        self.keys, self.values = self._add("keys", key_states), self._add("values", value_states)
        return self.keys, self.values

    def restore(self, stored: Mapping[str, torch.Tensor]) -> None:
        if f"{self._name}.keys" in stored:
            self.keys, self.values = (
                markers.CACHE_PREFIX(stored[f"{self._name}.{part}"], self._length)
                for part in ("keys", "values")
            )
            self._before = self._capacity

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._capacity, 0

    def get_seq_length(self) -> Any:
        return self._before

    def get_max_length(self) -> int:
        return self._capacity

    def _add(self, part: str, new: torch.Tensor) -> torch.Tensor:
        # Attention would otherwise cast the whole cache at each token.
        if new.device.type != "meta" and torch.is_autocast_enabled(new.device.type):
            new = new.to(torch.get_autocast_dtype(new.device.type))
        whole = markers.WRITE_CACHE(new, self._slots, f"{self._name}.{part}", self._capacity)
        held: torch.Tensor = markers.CACHE_PREFIX(whole, self._length)
        return held


def run_step(forward: Callable[..., Any], step: Step, /, **inputs: torch.Tensor) -> Any:
    """Has a meaning only while it is traced."""
    geometry = step.geometry
    before, count = inputs.pop(CACHE_LENGTH), inputs.pop(TOKEN_COUNT)
    head_inputs = {name: inputs.pop(name) for name in step.head_inputs}
    length = before + count
    torch._assert_async(
        (before >= 0) & (count >= 0) & (count <= step.width) & (length <= geometry.capacity),
        f"the cache holds {geometry.capacity} tokens, and a call adds up to {step.width}",
    )
    columns = torch.arange(step.width, device=count.device)
    slots = torch.where(columns < count, before + columns, -1)
    layers: list[Any] = [
        _Layer(f"{SELF}{index}", geometry.capacity, before, slots, length)
        for index in range(geometry.layers)
    ]
    arguments: dict[str, Any] = {**dict(step.options), CACHE_KEY: Cache(layers=layers)}
    if geometry.source_capacity:
        cross, states = _read_source(step, inputs.pop(SOURCE_LENGTH), inputs.pop(SOURCE, None))
        arguments[CACHE_KEY] = EncoderDecoderCache(arguments[CACHE_KEY], cross)
        arguments["encoder_outputs"] = BaseModelOutput(states)

    last = (count - 1).clamp(min=0).reshape(1) if step.keeps_last and step.width > 1 else None
    if last is not None and "logits_to_keep" in inspect.signature(forward).parameters:
        arguments["logits_to_keep"], last = last, None
    output = forward(**inputs, **arguments, return_dict=True)
    if all(layer.keys is None for layer in layers):
        raise Error("the model does not fill its cache; pass use_cache=False to generate()")
    if last is not None:
        output["logits"] = output.logits[:, last]
    if step.head:
        return dict(step.head(output.logits[:, -1], **head_inputs))
    return type(output)(**{k: x for k, x in output.items() if not k.startswith("encoder_")})


def _read_source(step: Step, length: torch.Tensor, given: torch.Tensor | None) -> tuple[Cache, Any]:
    """The cache of cross-attention, and the encoder's output, which only the first step gets."""
    capacity, name = step.geometry.source_capacity, f"{CROSS}states"
    slots = torch.arange(capacity, device=length.device)
    stored = {key: markers.READ_CACHE(length, key, shape, kind) for key, shape, kind in step.stored}
    layers: list[Any] = [
        _Layer(f"{CROSS}{index}", capacity, 0, slots, length)
        for index in range(step.geometry.layers)
    ]
    for layer in layers:
        layer.restore(stored)
    states = stored[name] if stored else markers.WRITE_CACHE(given, slots, name, capacity)
    return Cache(layers=layers), states
