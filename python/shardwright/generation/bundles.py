"""sw.save_decoder."""

import inspect
import json
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from shardwright.errors import Error
from shardwright.generation.hosts import find_hosts
from shardwright.parallel.api import find_forward
from shardwright.program import Program


def save_decoder(
    module: torch.nn.Module,
    path: str | PathLike[str],
    *,
    batch: int = 1,
    capacity: int = 1024,
    candidates: int | None = 50,
) -> None:
    """Writes the bundles `prefill` and `decode` of a parallelized language model into `path`.

    They choose a token among the `candidates` likeliest, or with None among all. With 0 they give
    the logits. docs/generation.md has their signature.
    """
    parallel = find_forward(module) if isinstance(module, torch.nn.Module) else None
    hosts: list[Any] = find_hosts(module) if parallel else []
    if parallel is None or len(hosts) != 1 or hosts[0].config.is_encoder_decoder:
        raise Error(
            "sw.save_decoder takes a decoder-only model of Hugging Face's, after sw.parallelize"
        )
    if parallel.is_in_job:
        raise Error("sw.save_decoder runs in one process; spmd-run can run its bundles in a job")
    for name, size in ("batch", batch), ("capacity", capacity):
        if type(size) is not int or size < 1:
            raise Error(f"{name}= takes a positive integer, not {size!r}")
    if candidates is not None and (type(candidates) is not int or candidates < 0):
        raise Error(f"candidates= takes a number of tokens or None, not {candidates!r}")

    # These need transformers, which is now known to be there.
    from transformers import DynamicCache

    from shardwright.generation.generator import count_cached_layers, refuse_growing_cache
    from shardwright.generation.sampling import make_head
    from shardwright.generation.step import Geometry, Step
    from shardwright.generation.tokens import Tokens

    refuse_growing_cache(hosts[0], hosts[0].generation_config)
    config, shared = hosts[0].config.get_text_config(decoder=True), parallel.shared
    forward, steps = parallel.generator.forward_of(hosts[0]), parallel.generator.steps_of(hosts[0])
    geometry = Geometry(count_cached_layers(DynamicCache(config=config)), batch, capacity)
    names = [x for x in ("input_ids", "position_ids") if x in inspect.signature(forward).parameters]
    zeros = torch.zeros(batch, 1, dtype=torch.int64)
    tokens = Tokens({**dict.fromkeys(names, zeros), "use_cache": True}, has_encoder=False)
    head, further = make_head(candidates)

    def compile_step(width: int, like: Program | None) -> Program:
        step = Step(geometry, width, tokens.options, True, (), head, tuple(further))
        pair = steps.select(forward, step, tokens.cut(step, 0, 0, 1) | further)
        plan, target = json.loads(pair.describe("forward")), shared.processes.settings.target
        program = Program(pair.turn.ir, json.dumps(plan), target)
        # The two share their memory, so what the compiler has inferred must be the same.
        own, wanted = _read_layouts(program), _read_layouts(like) if like else {}
        if pins := {name: x for name, x in wanted.items() if own.get(name, x) != x}:
            plan["shard"] |= pins
            program = Program(pair.turn.ir, json.dumps(plan), target)
        return program

    with shared.lock, torch.no_grad():
        programs = {"decode": compile_step(1, None)}
        programs["prefill"] = compile_step(steps.choose_prompt_width(geometry), programs["decode"])
    with programs["prefill"].sharded.unpacked(), programs["decode"].sharded.unpacked():
        # Both have compiled by now, so an error in either leaves nothing written.
        try:
            Path(path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot make the folder '{path}': {error.strerror}") from None
        for name, program in programs.items():
            program.write_bundle(Path(path, name), {})


def _read_layouts(program: Program) -> dict[str, Any]:
    tensors = json.loads(program.sharded.report("json"))["tensors"]
    return {x["name"]: x["sharding"] for x in tensors if x["role"] not in ("input", "result")}
