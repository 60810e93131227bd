"""What a parallelized module does in place of its own forward()."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any

import torch

from shardwright.parallel.calls import call_module
from shardwright.parallel.passes import Shared
from shardwright.parallel.processes import OneProcess
from shardwright.parallel.programs import Programs
from shardwright.parallel.traces import Traces

if TYPE_CHECKING:
    from shardwright.generation.generator import Generator


class ParallelForward:
    def __init__(
        self, module: torch.nn.Module, own: Callable[..., Any] | None, processes: OneProcess
    ):
        """`own` is the forward() that the module had as an attribute, if not that of its class."""
        self._module = module
        self._own = own
        self.shared = Shared(processes, Programs(processes))
        self._traces = Traces(module, processes)

    @property
    def is_in_job(self) -> bool:
        return self.shared.processes.is_job

    @functools.cached_property
    def generator(self) -> "Generator":
        # It needs transformers, which only a module that generates is sure to have.
        from shardwright.generation.generator import Generator

        return Generator(self._module, self.shared, self._original)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Under sw.compile, or as a part of another parallelized module, it is what it was.
        if torch.compiler.is_exporting() and _is_tracing_thread():
            return self._original()(*args, **kwargs)
        return self._run(args, kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> "ParallelForward":
        module, own = copy.deepcopy((self._module, self._own), memo)
        return ParallelForward(module, own, self.shared.processes.for_copy())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled module comes back as an ordinary one."""
        return type(None), ()

    def _original(self) -> Callable[..., Any]:
        return self._own or MethodType(type(self._module).forward, self._module)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call_module(self.shared, self._traces, self._original(), (args, kwargs))


def _is_tracing_thread() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
