"""Replaces the calls whose shapes torch.export takes to depend on the data, where they do not."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from shardwright.errors import Error
from shardwright.importer.markers import BINCOUNT, CTC_LOSS
from shardwright.importer.sources import current_line

_SELECTIONS = (torch.masked_select, torch.Tensor.masked_select, torch.Tensor.__getitem__)

Lengths = torch.Tensor | Sequence[int] | int


class FixShapes(TorchFunctionMode):
    """To be entered while a module is traced."""

    def __init__(self) -> None:
        super().__init__()
        # For the integers that a mask has selected from a matrix, the matrix and the mask.
        self._selections = WeakIdKeyDictionary()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.bincount, torch.Tensor.bincount):
            return _bincount(*args, **kwargs)
        if func in (functional.ctc_loss, torch.ctc_loss):
            return self._ctc_loss(*args, **kwargs)
        result = func(*args, **kwargs)
        if func in _SELECTIONS and _selects_labels(*args, *kwargs.values()):
            self._selections[result] = [x.clone() for x in (*args, *kwargs.values())]
        return result

    def _ctc_loss(
        self,
        log_probs: torch.Tensor,
        targets: torch.Tensor,
        input_lengths: Lengths,
        target_lengths: Lengths,
        blank: int = 0,
        reduction: str | int = "mean",
        zero_infinity: bool = False,
    ) -> torch.Tensor:
        kind = ("none", "mean", "sum")[reduction] if isinstance(reduction, int) else reduction
        is_batched = log_probs.dim() == 3
        log_probs = log_probs if is_batched else log_probs.unsqueeze(1)
        frames, counts = (_as_tensor(x, log_probs.device) for x in (input_lengths, target_lengths))
        if log_probs.dim() != 3 or not frames.shape == counts.shape == log_probs.shape[1:2]:
            raise Error(
                f"{current_line()}: ctc_loss takes log_probs [frames, batch, classes], and an "
                "input length and a target length for each row of the batch"
            )
        if kind not in ("none", "mean", "sum"):
            raise Error(f"{current_line()}: '{kind}' is no reduction")
        if torch.is_autocast_enabled("cuda" if log_probs.is_cuda else "cpu"):
            log_probs = log_probs.float()
        labels, mask = self._selections.get(targets, (targets, None))
        losses: torch.Tensor = CTC_LOSS(
            log_probs, labels, mask, frames, counts, blank, zero_infinity
        )
        if kind == "none":
            return losses if is_batched else losses[0]
        return losses.sum() if kind == "sum" else (losses / counts.clamp(min=1)).mean()


def _selects_labels(x: torch.Tensor, mask: object, *_: object) -> bool:
    is_mask = isinstance(mask, torch.Tensor) and mask.dtype == torch.bool and mask.dim() == 2
    return is_mask and x.dim() == 2 and not (x.is_floating_point() or x.is_complex())


def _as_tensor(lengths: Lengths, device: torch.device) -> torch.Tensor:
    if isinstance(lengths, torch.Tensor):
        return lengths.reshape(-1).to(device)
    listed = lengths if isinstance(lengths, Sequence) else [lengths]
    if all(isinstance(length, int) for length in listed):
        return torch.tensor(listed).to(device)
    return torch.cat([torch.full([1], length, device=device) for length in listed])


def _bincount(
    input: torch.Tensor, weights: torch.Tensor | None = None, minlength: int = 0
) -> torch.Tensor:
    if not minlength:
        raise Error(
            f"{current_line()}: the shape of a bincount depends on the data; give it a minlength "
            "that is larger than any of the numbers"
        )
    if (
        input.dim() != 1
        or input.is_floating_point()
        or (weights is not None and weights.dim() != 1)
    ):
        raise Error(f"{current_line()}: bincount takes a vector of integers, and one of weights")
    if weights is not None and weights.dtype != torch.float32:
        weights = weights.double()  # The type of PyTorch's result.
    counts: torch.Tensor = BINCOUNT(input, weights, minlength)
    return counts
