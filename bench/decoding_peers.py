"""ONNX Runtime and llama.cpp, which are optional."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tokenizers
import torch
import transformers
from race import Contenders, OwnTime

_PEERS = Path(__file__).parent / "peers"
_PACKAGES = Path(os.environ["SHARDWRIGHT_TOOLCHAIN"]).with_name("onnxruntime")
_STAMP = _PACKAGES / "installed"


def install() -> None:
    """Without their dependencies, which would replace the toolchain's."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade", "--target", _PACKAGES]
    subprocess.run([*pip, "-r", _PEERS / "decoding_requirements.txt"], check=True)
    _STAMP.touch()


def _run(*command: object) -> str:
    variables = os.environ | {"PYTHONPATH": str(_PACKAGES), "ORT_DISABLE_TELEMETRY": "1"}
    # The wheels would load the system's, which may be too old for the toolchain's PyTorch.
    variables["LD_PRELOAD"] = str(Path(sys.prefix, "lib", "libstdc++.so.6"))
    words = list(map(str, command))
    peer = subprocess.run(words, env=variables, capture_output=True, text=True, check=False)
    if peer.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{peer.stderr[-2000:]}")
    return peer.stdout


def onnx_runtime(
    model: transformers.LlamaForCausalLM, ids: torch.Tensor, tokens: int, folder: Path
) -> Contenders:
    """The fused graph of its own model builder, which on the CPU does not offer bf16."""
    if not _STAMP.exists() or model.dtype != torch.float32:
        return {}
    source, built = folder / "hugging_face", folder / "onnx"
    model.save_pretrained(source)
    # The builder asks for a tokenizer.
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="a").save_pretrained(
        source
    )
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "fp32", "-e", "cpu"]
    _run(*builder, "-i", source, "-o", built, "-c", folder, "--extra_options", "hf_token=false")
    command = [sys.executable, _PEERS / "onnx_decode.py", built, torch.get_num_threads(), tokens]
    return {"ONNX Runtime": lambda: OwnTime(_run(*command, *ids[0].tolist()))}


def _write_gguf(model: transformers.LlamaForCausalLM, path: Path) -> None:
    """For timing only: it has no tokenizer, and keeps PyTorch's order of the rotary pairs."""
    sys.path.append(str(_PACKAGES))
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


def llama_cpp(
    model: transformers.LlamaForCausalLM, ids: torch.Tensor, tokens: int, folder: Path
) -> Contenders:
    """If its llama-bench is on the PATH. That does not count the choice of a token."""
    if not _STAMP.exists() or not shutil.which("llama-bench"):
        return {}
    path = folder / "model.gguf"
    _write_gguf(model, path)
    command = ["llama-bench", "-m", path, "-t", torch.get_num_threads(), "-r", 1, "-o", "json"]
    command += ["-p", 0, "-d", ids.shape[1], "-n", tokens]
    return {"llama.cpp": lambda: OwnTime(json.loads(_run(*command))[0]["avg_ns"] / 1e9)}
