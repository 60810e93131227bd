"""Writes the model's first weights and its one batch."""

import torch
from safetensors.torch import save_file

torch.manual_seed(0)
x = torch.randn(61, 2)
save_file({"x": x, "y": torch.sin(2 * x[:, :1]) + x[:, 1:]}, "batch.safetensors")
weights = {"up": torch.randn(2, 24), "alpha": 1 + torch.rand(24), "down": torch.randn(24, 1) / 24}
save_file(weights, "weights.safetensors")
