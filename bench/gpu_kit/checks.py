"""Compares the back end with PyTorch and with the CPU back end. run.py names the checks to run."""

import sys

import torch
from programs import KIT, WRONG_VALUES, call, load, sizes
from workloads import GPT2

data = torch.load(KIT / "data.pt")


def compare(name: str, actual: dict, expected: dict, tolerance: float) -> None:
    """The error of a tensor is relative to its largest magnitude."""
    errors = {
        key: ((actual[key].double() - value).abs().max() / value.abs().max()).nan_to_num(1).item()
        for key, value in expected.items()
    }
    worst = max(errors, key=errors.get)
    print(f"{name}: the largest error is {errors[worst]:.1e}, in {worst}; allowed {tolerance:.0e}")
    if errors[worst] > tolerance:
        sys.exit(WRONG_VALUES)


def gradients() -> None:
    model = GPT2(sizes.checked, 0.0).double()
    model.load_state_dict(data["weights"])
    loss = model(**data["batch"])
    loss.backward()
    expected = {"loss": loss.detach()}
    expected |= {f"grad.{name}": value.grad for name, value in model.named_parameters()}
    for name, ranks, tolerance in (("f32", 1, 1e-4), ("f32_sharded", 4, 1e-4), ("bf16", 1, 5e-2)):
        program = load(name, data["weights"], ranks)
        first, second = (program.run(data["batch"], local=False) for _ in range(2))
        compare(f"{name} against PyTorch", first, expected, tolerance)
        if not all(torch.equal(first[key], second[key]) for key in first):
            sys.exit(f"{name}: two runs differ")


def training() -> None:
    program = load("training", data["weights"], ranks=4)
    losses = torch.stack([program.run(data["batch"], local=False)["loss"] for _ in data["losses"]])
    name = "AdamW with dropout on data=2 x model=2 against the CPU back end"
    compare(name, {"losses": losses}, {"losses": data["losses"]}, 1e-4)


def large() -> None:
    x = torch.empty(sizes.large_elements, dtype=torch.int8).random_(-100, 100)
    if not torch.equal(call(load("large"), x)[0], x + 1):
        sys.exit(f"a tensor of {x.numel()} elements has wrong values")
    print(f"a tensor of {x.numel()} elements is right")


if __name__ == "__main__":
    for check in sys.argv[1:]:
        {"gradients": gradients, "training": training, "large": large}[check]()
