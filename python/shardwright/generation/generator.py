"""Runs Hugging Face's generate() with the model's calls on the devices."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MethodType
from typing import Any

import torch
from transformers import cache_utils

from shardwright.errors import Error
from shardwright.generation.cache import DeviceCache
from shardwright.generation.hosts import find_hosts
from shardwright.generation.session import Session
from shardwright.generation.step import CACHE_KEY
from shardwright.generation.steps import Steps
from shardwright.parallel.calls import call_module
from shardwright.parallel.passes import Shared
from shardwright.parallel.traces import Traces

# Those that hold nothing but keys and values. A window is left to the model's mask.
_PLAIN_LAYERS = (
    cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer,
    cache_utils.StaticLayer,
    cache_utils.StaticSlidingWindowLayer,
)


class Generator:
    """For a parallelized module `root`. `original` gives the forward() that it had."""

    def __init__(
        self, root: torch.nn.Module, shared: Shared, original: Callable[[], Callable[..., Any]]
    ):
        self._root, self._shared, self._original = root, shared, original
        # By the module whose forward() they are of.
        self._steps: dict[torch.nn.Module, Steps] = {}
        self._traces: dict[torch.nn.Module, Traces] = {}

    def generate(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A wrapper's own generate() runs as it is, up to its call of the model within."""
        root = self._root
        hosts = [x for x in find_hosts(root) if x is root or "generate" not in vars(x)]
        with self._shared.lock:
            if hosts == [root]:
                return self._generate_with(root, *args, **kwargs)
            try:
                for host in hosts:
                    vars(host)["generate"] = functools.partial(self._generate_with, host)
                return type(root).generate(root, *args, **kwargs)  # type: ignore[attr-defined]
            finally:
                for host in hosts:
                    del vars(host)["generate"]

    def forward_of(self, module: torch.nn.Module) -> Callable[..., Any]:
        return self._original() if module is self._root else module.forward

    def steps_of(self, host: torch.nn.Module) -> Steps:
        return self._steps.setdefault(host, Steps(self._root, self._shared.processes))

    def _generate_with(self, host: Any, /, *args: Any, **kwargs: Any) -> Any:
        processes, steps = self._shared.processes, self.steps_of(host)
        session = Session(self._shared, steps, self.forward_of(host), host.config)
        last_whole_call: list[Any] = []
        has_cache = False

        def prepare_cache(config: Any, arguments: dict[str, Any], *rest: Any) -> None:
            nonlocal has_cache
            _prepare_cache(twin, steps, capacity, config, arguments, *rest)
            has_cache = isinstance(arguments.get(CACHE_KEY), DeviceCache)

        def forward(*args: Any, **kwargs: Any) -> Any:
            if isinstance(cache := kwargs.get(CACHE_KEY), DeviceCache) and not args:
                del kwargs[CACHE_KEY]
                return session.run(cache, kwargs)
            if has_cache and cache is None and kwargs.get("use_cache"):
                raise Error(
                    "generate() calls the model without the cache that it has made, as it does for "
                    "guidance_scale, or for a model that drops its cache at some length; pass "
                    "use_cache=False"
                )
            if cache is not None and host is not self._root:
                raise Error(
                    "the model is given a cache of keys and values that is not on the devices; "
                    "call generate() without one. If the wrapper makes it, as in prefix tuning, "
                    "type(model).generate(model, ...) generates in PyTorch, outside a job"
                )
            if not session.is_idle:
                last_whole_call[:] = args, kwargs
            return self._call_whole(host, *last_whole_call[0], **last_whole_call[1])

        def has_unfinished_sequences(is_finished: bool, *_: Any, **__: Any) -> bool:
            session.is_idle = bool(is_finished)
            return not all(processes.meet("deciding whether to generate on", session.is_idle))

        # The library would warn that it ignores this for a cache of its own.
        capacity = kwargs.pop("max_cache_len", None)
        if not (capacity is None or (type(capacity) is int and capacity > 0)):
            raise Error(f"max_cache_len= takes a positive integer, not {capacity!r}")
        twin = self._make_twin(host, forward)
        vars(twin).update(
            _has_unfinished_sequences=has_unfinished_sequences,
            _prepare_cache_for_generation=prepare_cache,
        )
        if host.config.is_encoder_decoder:
            encoder = host.get_encoder()
            compiled = self._make_twin(encoder, functools.partial(self._call_whole, encoder))
            vars(twin)["get_encoder"] = lambda: compiled
        if processes.is_job:
            kwargs["synced_gpus"] = True
        with self._drawing_alike():
            return type(host).generate(twin, *args, **kwargs)

    def _call_whole(self, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        """A call without a cache, such as the encoder's."""
        if module not in self._traces:
            self._traces[module] = Traces(self._root, self._shared.processes, is_of_part=True)
        return call_module(
            self._shared, self._traces[module], self.forward_of(module), (args, kwargs)
        )

    def _make_twin(self, module: torch.nn.Module, forward: Callable[..., Any]) -> Any:
        """A shallow copy with another forward(), so that the user's module is not changed."""

        @functools.wraps(self.forward_of(module))
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return forward(*args, **kwargs)

        twin = object.__new__(type(module))
        vars(twin).update(vars(module), forward=wrapped, _compiled_call_impl=None)
        if hasattr(type(module), "generate"):
            vars(twin)["generate"] = MethodType(type(module).generate, twin)  # type: ignore[attr-defined]
        return twin

    @contextlib.contextmanager
    def _drawing_alike(self) -> Iterator[None]:
        """The processes that split one copy of the module sample with the first one's generator."""
        processes = self._shared.processes
        gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        if not processes.is_job:
            yield
            return
        generators = [torch.default_generator, *(torch.cuda.default_generators[x] for x in gpus)]
        own = [bytes(x.get_state().tolist()).hex() for x in generators]
        first = processes.share_within_replica("sharing the generator", own)
        with torch.random.fork_rng(gpus, enabled=first != own):
            for generator, state in zip(generators, first, strict=False):
                generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))
            yield


def refuse_growing_cache(host: Any, config: Any) -> None:
    """Refuses a model unless the library, or the user, says that it works with a static cache.

    Some, such as GPT-Neo, take the number of keys for the position, and would give wrong tokens.
    """
    if not host._can_compile_fullgraph and config.cache_implementation != "static":
        raise Error(
            f"{type(host).__name__} is not known to work with a cache of fixed size; pass "
            "use_cache=False, or cache_implementation='static' if PyTorch is right with that"
        )


def count_cached_layers(cache: Any) -> int:
    """Of the empty cache that Hugging Face would use, if one on the devices can stand for it."""
    cache = getattr(cache, "self_attention_cache", cache)
    unusual = [type(x).__name__ for x in cache.layers if type(x) not in _PLAIN_LAYERS]
    if unusual or cache.offloading or not cache.layers:
        kind = f"a {unusual[0]}" if unusual else "offloading, or no fixed number of layers"
        raise Error(
            f"a cache on the devices holds plain keys and values, and the model's has {kind}; "
            "leave cache_implementation= out, or pass use_cache=False"
        )
    return len(cache.layers)


def _prepare_cache(
    twin: Any,
    steps: Steps,
    capacity: int | None,
    config: Any,
    arguments: dict[str, Any],
    mode: Any,
    batch_size: int,
    max_cache_length: int,
) -> None:
    is_given = arguments.get(CACHE_KEY) is not None
    type(twin)._prepare_cache_for_generation(
        twin, config, arguments, mode, batch_size, max_cache_length
    )
    if not is_given and (usual := arguments.get(CACHE_KEY)) is not None:
        # peft's virtual tokens come before the prompt, and the library does not count them.
        wrapper = getattr(twin.prepare_inputs_for_generation, "__self__", None)
        virtual = getattr(getattr(wrapper, "active_peft_config", None), "num_virtual_tokens", 0)
        needed = max_cache_length + (virtual or 0)
        layers = count_cached_layers(usual)
        refuse_growing_cache(twin, config)
        arguments[CACHE_KEY] = DeviceCache(
            steps, layers, config.num_beams, needed, capacity or config.max_cache_len
        )
