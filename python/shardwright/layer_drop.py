"""A stack of layers that training skips at random."""

from collections.abc import Iterable
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.importer.layer_drop import enter_layer, leave_layer


class LayerDrop(torch.nn.ModuleList):
    """Applies layers in turn. In training, each is skipped with probability `p`.

    A skipped layer returns its input, unscaled. There is one draw per layer and step; with `seed`
    the draws do not depend on the step's own seed. Parameters are named as in a ModuleList.
    Arguments after the first go to every layer. Outside Shardwright, PyTorch's generator draws.
    """

    def __init__(self, layers: Iterable[torch.nn.Module], p: float, seed: int | None = None):
        super().__init__(layers)
        if not 0 <= p <= 1:
            raise Error(f"LayerDrop's p must be between 0 and 1, not {p}")
        self.p = p
        self.seed = seed
        self._generator = None if seed is None else torch.Generator().manual_seed(seed)

    def forward(self, x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        for layer in self:
            if not self.training or self.p == 0:
                x = layer(x, *args, **kwargs)
            elif torch.compiler.is_exporting():
                x = enter_layer(x, self.p, self.seed)
                x = leave_layer(x, layer(x, *args, **kwargs))
            elif torch.rand([], generator=self._generator) >= self.p:
                x = layer(x, *args, **kwargs)
        return x

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = LayerDrop(list(self)[index], self.p, self.seed)
            part.training = self.training
            return part
        return super().__getitem__(index)
