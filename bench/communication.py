"""Bytes sent and arithmetic done per device, beside the expert's plan and XLA's."""

import functools

import jax_peer
from table import Table, against
from workload import Sizes, Strategy, compile_step, expert_bytes

STRATEGIES = [
    Strategy(data=8),
    Strategy(model=4),
    Strategy(data=2, model=4),
    *(
        Strategy(data, model, dimension, regather)
        for data, model in ((8, 1), (2, 4))
        for dimension in ("chosen", "first", "width")
        for regather in (True, False)
    ),
]


@functools.cache
def _xla_megabytes(data: int, model: int, fsdp: str | None) -> str:
    """XLA needs the dimension named, and decides by itself how often to gather."""
    if fsdp == "chosen" or not jax_peer.is_installed():
        return "-"
    return f"{jax_peer.measure('bytes', Sizes(), Strategy(data, model, fsdp))['bytes'] / 1e6:.1f}"


def bytes_sent() -> None:
    sizes = Sizes()
    all_flops = compile_step(sizes, Strategy()).report()["flops_per_device"]
    table = Table(
        "GPT-2 small, AdamW step, batch 8, sequence 1024, per device. With FSDP, each weight is\n"
        "gathered once or twice. Targets: 1.005 of the expert's bytes, 1.05 of an even share.",
        ["", "Sent MB", "Expert MB", "XLA MB", "Sent / expert", "Flops / share", "Temporary MB"],
        first_width=40,
    )
    for strategy in STRATEGIES:
        report = compile_step(sizes, strategy).report()
        sent, expert = report["bytes_sent_per_device"], expert_bytes(sizes, strategy)
        table.add(
            str(strategy),
            f"{sent / 1e6:.1f}",
            f"{expert / 1e6:.1f}",
            _xla_megabytes(strategy.data, strategy.model, strategy.fsdp),
            against(sent / expert, 1.005),
            against(report["flops_per_device"] * strategy.data * strategy.model / all_flops, 1.05),
            f"{report['temporary_bytes_per_device'] / 1e6:.0f}",
        )
