"""Runs conda-forge's build of llama.cpp, in its own optional environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from race import Contenders, OwnTime

_ENVIRONMENT = Path(os.environ["SHARDWRIGHT_TOOLCHAIN"]).with_name("llama.cpp")
_STAMP = _ENVIRONMENT / "installed"


def install() -> None:
    choices = "micromamba", "mamba", "conda", _ENVIRONMENT.with_name("micromamba")
    installer = next(filter(None, map(shutil.which, choices)), None)
    if not installer:
        sys.exit("installing llama.cpp needs micromamba, mamba or conda")
    where = ["--prefix", _ENVIRONMENT, "--override-channels", "--channel", "conda-forge"]
    subprocess.run([installer, "create", "--yes", *where, "llama.cpp=9222=cpu*"], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", _ENVIRONMENT / "python"]
    subprocess.run([*pip, "gguf==0.19.0"], check=True)
    _STAMP.touch()


def _write_gguf(model: transformers.LlamaForCausalLM, path: Path) -> None:
    """For timing only: it has no tokenizer, and keeps PyTorch's order of the rotary pairs."""
    sys.path.append(str(_ENVIRONMENT / "python"))
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        name, x = names.get_name(name, try_suffixes=[".weight"]), parameter.detach()
        # llama.cpp takes the norms' scales only in f32.
        if x.dtype == torch.bfloat16 and x.dim() == 2:
            kind = gguf.GGMLQuantizationType.BF16
            writer.add_tensor(name, x.view(torch.uint8).numpy(), raw_dtype=kind)
        else:
            writer.add_tensor(name, x.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def contenders(
    model: transformers.LlamaForCausalLM, prompt: int, tokens: int, folder: Path
) -> Contenders:
    """With each kind of attention, if llama.cpp is installed. Its time leaves out the sampling."""
    if not _STAMP.exists():
        return {}
    path = folder / "model.gguf"
    _write_gguf(model, path)

    def decode(flash: int) -> OwnTime:
        options = {"m": path, "p": 0, "d": prompt, "n": tokens, "r": 1, "fa": flash, "o": "json"}
        options["t"] = torch.get_num_threads()
        words = [str(word) for key, value in options.items() for word in (f"-{key}", value)]
        output = subprocess.check_output([_ENVIRONMENT / "bin" / "llama-bench", *words])
        return OwnTime(json.loads(output)[0]["avg_ns"] / 1e9)

    return {"llama.cpp": lambda: decode(0), "llama.cpp, flash attention": lambda: decode(1)}
