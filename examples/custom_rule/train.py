"""The same op from PyTorch, trained on a mesh beside PyTorch itself."""

import copy

import torch

import shardwright as sw


def reference(x: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
    return x + torch.sin(alpha * x) ** 2 / alpha


snake = torch.library.custom_op("acme::snake", reference, mutates_args=())
snake.register_fake(lambda x, alpha: torch.empty_like(x))
sw.register_op(
    snake,
    rule="x(rows c), alpha(c) -> y(rows c)",
    reference=reference,
    kernels={"cpu": ("libsnake.so", "snake")},
    gradient_kernels={"cpu": ("libsnake.so", "snakeGradient")},
)


class Fit(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.activation = activation
        self.up, self.down = torch.nn.Linear(2, 24), torch.nn.Linear(24, 1)
        self.alpha = torch.nn.Parameter(1 + torch.rand(24))

    def forward(self, x, y):
        return (self.down(self.activation(self.up(x), self.alpha)) - y).square().mean()


torch.manual_seed(0)
x = torch.randn(61, 2)
y = torch.sin(2 * x[:, :1]) + x[:, 1:]
plain = Fit(reference)
model = copy.deepcopy(plain)
model.activation = snake
step = sw.compile(
    model,
    (x, y),
    mesh={"data": 2, "model": 2},
    shard={"x": ["data", None], "up.weight": ["model", None]},
    optimizer=torch.optim.AdamW(model.parameters(), lr=0.01),
)
optimizer = torch.optim.AdamW(plain.parameters(), lr=0.01)
for _ in range(30):
    loss, expected = step(x, y), plain(x, y)
    optimizer.zero_grad()
    expected.backward()
    optimizer.step()
    torch.testing.assert_close(loss, expected.detach(), rtol=1e-4, atol=0)
print(f"loss {loss:.4f} on 4 devices, and {expected:.4f} in PyTorch")
