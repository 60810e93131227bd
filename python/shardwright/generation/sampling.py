"""How a saved decoder chooses its token. It is traced, so the logits stay on the devices."""

import functools
import math

import torch

from shardwright.generation.step import Head


def make_head(candidates: int | None) -> tuple[Head | None, dict[str, torch.Tensor]]:
    """The head for `sw.save_decoder`'s keyword, and examples of its inputs."""
    if candidates == 0:
        return None, {}
    inputs = {"temperature": torch.tensor(0.0, dtype=torch.float32)}
    if candidates is None:
        return _choose_among_all, inputs
    inputs |= {"top_k": torch.tensor(0), "top_p": torch.tensor(1.0, dtype=torch.float32)}
    return functools.partial(_choose_among, candidates), inputs


def _temper(logits: torch.Tensor, temperature: torch.Tensor) -> torch.Tensor:
    """The largest logit is taken off first, so that no temperature makes one overflow."""
    least = torch.finfo(torch.float32).tiny
    return (logits - logits.amax(-1, keepdim=True)) / temperature.clamp(min=least)


def _choose_among_all(logits: torch.Tensor, temperature: torch.Tensor) -> dict[str, torch.Tensor]:
    drawn = torch.multinomial(_temper(logits.float(), temperature).exp(), 1)[:, 0]
    return {"token": torch.where(temperature > 0, drawn, logits.argmax(-1))}


def _choose_among(
    candidates: int,
    logits: torch.Tensor,
    temperature: torch.Tensor,
    top_k: torch.Tensor,
    top_p: torch.Tensor,
) -> dict[str, torch.Tensor]:
    """Applies the three in the order that Hugging Face does."""
    torch._assert_async(
        top_k <= candidates, f"top-k is too large: the decoder was saved with {candidates=}"
    )
    best, ids = logits.topk(min(candidates, logits.shape[-1]))
    places = torch.arange(ids.shape[-1], device=ids.device)
    count = torch.where(temperature > 0, torch.where(top_k > 0, top_k, candidates), 1)
    shares = _temper(best.float(), temperature).masked_fill(places >= count, -math.inf).softmax(-1)
    is_cut = (shares.cumsum(-1) - shares >= top_p) & (top_p < 1) & (places > 0)
    return {"token": ids.gather(-1, torch.multinomial(shares.masked_fill(is_cut, 0), 1))[:, 0]}
