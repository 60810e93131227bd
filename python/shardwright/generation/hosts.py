"""Finds the models that generate, within a module."""

import sys

import torch


def find_hosts(module: torch.nn.Module) -> list[torch.nn.Module]:
    """The outermost modules that have Hugging Face's generate(), such as what peft wraps."""
    library = sys.modules.get("transformers.generation.utils")
    if library is None:
        return []
    if isinstance(module, library.GenerationMixin):
        return [module]
    return list(dict.fromkeys(x for child in module.children() for x in find_hosts(child)))
