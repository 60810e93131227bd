"""Traces mixtures of experts as routed products, whose shapes do not depend on the routing.

A library's own forms loop over the experts that were chosen, sort the tokens, or copy the weights
for each token. A model that looks its weights up, as in `w[ids]`, needs nothing from here:
`--nn-simplify` finds its products.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.importer.markers import ROUTED_EINSUM
from shardwright.importer.patches import replacing
from shardwright.importer.sources import current_line

_INTERFACE = "transformers.integrations.moe"


@contextlib.contextmanager
def routing_experts() -> Iterator[None]:
    """To be entered while a module is traced. No setting of the module changes."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(replacing(torch, "_grouped_mm", _multiply_groups))
        if library := sys.modules.get(_INTERFACE):
            interface = library.ALL_EXPERTS_FUNCTIONS
            choose = functools.partial(_choose_forward, interface.get_interface)
            stack.enter_context(replacing(interface, "get_interface", choose))
        yield


def advise_on_loops(paths: Iterable[str]) -> str:
    """What to add to the error for a shape that depends on the data, given the modules' paths."""
    if not any("expert" in path.lower() for path in paths):
        return ""
    return (
        "\nIf this is a loop over experts, each with the tokens that chose it, stack their weights "
        "and look them up, as in torch.einsum('th,tkih->tki', x, weights[ids]), or call "
        "torch.nn.functional.grouped_mm; both are compiled to grouped products, and copy no weights"
    )


def _choose_forward(
    choose: Callable[..., Any], name: str | None, eager: Callable[..., Any]
) -> Callable[..., Any]:
    """A function that the user has registered may compute anything, so it is traced as it is."""
    chosen: Callable[..., Any] = choose(name, eager)
    if chosen is not eager and not getattr(chosen, "__module__", "").startswith("transformers."):
        return chosen

    def call(*args: Any, **kwargs: Any) -> torch.Tensor:
        return _apply_experts(*inspect.signature(chosen).bind(*args, **kwargs).args)

    return call


def _multiply(
    x: torch.Tensor, weights: torch.Tensor, ids: torch.Tensor, equation: str
) -> torch.Tensor:
    x = x if x.dtype == weights.dtype else x.to(weights.dtype)
    product: torch.Tensor = ROUTED_EINSUM(x, weights, ids, equation)
    return product


def _apply_experts(
    experts: Any, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Hugging Face's `experts(hidden_states, top_k_index, top_k_weights)`."""
    first = "gate_up_proj" if experts.has_gate else "up_proj"
    up, down = ("ehi", "eih") if experts.is_transposed else ("eih", "ehi")
    inner = _multiply(x, getattr(experts, first), ids, f"th,{up}->tki")
    if experts.has_bias:
        bias = getattr(experts, f"{first}_bias")
        # Ones that come from the ids keep their layout where sizes vary.
        inner = inner + _multiply((ids >= 0).to(bias.dtype), bias, ids, "tk,ei->tki")
    inner = experts._apply_gate(inner) if experts.has_gate else experts.act_fn(inner)
    # With the routing weights applied first, the second product can add up a token's slots.
    inner = inner * weights.to(inner.dtype)[..., None]
    y = _multiply(inner, experts.down_proj, ids, f"tki,{down}->th")
    if experts.has_bias:
        bias = experts.down_proj_bias
        is_chosen = ids[..., None] == torch.arange(len(bias), device=ids.device)
        y = y + torch.where(is_chosen, weights.to(bias.dtype)[..., None], 0).sum(1) @ bias
    return y.to(x.dtype)


def _multiply_groups(
    rows: torch.Tensor,
    weights: torch.Tensor,
    offs: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """`torch._grouped_mm`. It gives zeros for rows after the last group, which PyTorch leaves."""
    if offs is None or (rows.dim(), weights.dim()) != (2, 3) or bias is not None:
        raise Error(
            f"{current_line()}: grouped_mm is imported only for a matrix of rows, a stack of "
            "weights and offsets, without a bias; use torch.bmm for groups of one size"
        )
    numbers = torch.arange(rows.shape[0], device=offs.device)[:, None]
    ids = (numbers >= offs[:-1]).sum(1, keepdim=True)
    is_grouped = numbers < offs[-1]
    product = _multiply(torch.where(is_grouped, rows, 0), weights, ids, "th,ehi->ti")
    return torch.where(is_grouped, product, 0).to(out_dtype or rows.dtype)
