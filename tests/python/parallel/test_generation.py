"""generate() of a parallelized module, against that of the plain one."""

import copy
import json
import pickle
import sys

import generation_job
import hugging_face
import peft
import pytest
import torch
import transformers
from generating import (
    MESHES,
    assert_generates_alike,
    prompts,
    t5_plan,
    tiny_llama,
    tiny_t5,
    twins,
)
from support import (
    MPIRUN,
    assert_close,
    count_calls,
    count_traces,
    gpt2_plan,
    perturbed,
    tiny_gpt2,
)
from training_job import run

import shardwright as sw
from shardwright.cached_program import CachedProgram
from shardwright.native.runtime import LoadedProgram


@pytest.mark.parametrize("mesh", MESHES.values(), ids=MESHES)
def test_two_programs_serve_all_lengths_and_a_third_the_beams(mesh, monkeypatch):
    models = twins(tiny_llama(), **(hugging_face.plan("llama", mesh) if mesh else {}))
    traces, programs = (
        count_traces(monkeypatch),
        count_calls(monkeypatch, CachedProgram, "__init__"),
    )
    for rows, length in [(6, 7), (5, 64), (6, 65), (6, 150)]:
        assert_generates_alike(*models, prompts(rows, length))
    assert_generates_alike(*models, prompts(6, 9), do_sample=True)
    assert_generates_alike(*models, prompts(2, 40), tokens=24, num_beams=3)
    assert (len(traces), len(programs)) == (2, 3)


def test_an_encoder_and_its_decoder():
    models = twins(tiny_t5(), **t5_plan(MESHES["data=2 x model=2"]))
    assert_generates_alike(*models, prompts(2, 5), num_beams=2)
    assert_generates_alike(*models, prompts(2, 5, seed=1), num_return_sequences=2, do_sample=True)


def test_lora_up_to_the_last_position_and_without_its_adapter():
    lora = peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
    ours, theirs = twins(perturbed(peft.get_peft_model(tiny_gpt2(layers=1), lora)))
    assert_generates_alike(ours, theirs, prompts(1, 1), tokens=16, min_new_tokens=16)
    with ours.disable_adapter(), theirs.disable_adapter():
        assert_generates_alike(ours, theirs, prompts(1, 1))
    assert "generate" not in vars(ours.get_base_model())


def test_eager_attention_gives_its_weights_and_keeps_its_window():
    models = twins(hugging_face.tiny("mistral", "eager", max_position_embeddings=128))
    assert_generates_alike(*models, prompts(2, 70), output_attentions=True)


def test_the_cache_goes_on_and_follows_new_weights(monkeypatch):
    ours, theirs = twins(tiny_llama())
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "max_cache_len": 80}
    first = assert_generates_alike(ours, theirs, prompts(1, 30), 4, max_cache_len=80)
    cache = first.past_key_values
    other = assert_generates_alike(ours, theirs, prompts(1, 9), max_cache_len=80)
    text = torch.cat([first.sequences, other.sequences], 1)
    assert torch.equal(
        ours.generate(text, past_key_values=cache, **options), theirs.generate(text, **options)
    )
    with pytest.raises(sw.Error, match="room for 80 tokens, and not for 90; pass a larger max_c"):
        ours.generate(prompts(1, 90)["input_ids"], past_key_values=cache, **options)
    with pytest.raises(sw.Error, match="batch of another size"):
        ours.generate(**prompts(2, 70), past_key_values=cache, **options)
    with pytest.raises(sw.Error, match="cannot be copied"):
        copy.deepcopy(cache)
    for read in (list, lambda x: x.layers[0].keys, lambda x: x.layers[0].values):
        with pytest.raises(sw.Error, match="cannot be read"):
            read(cache)
    with pytest.raises(sw.Error, match="at least one token that the cache lacks"):
        ours.generate(**prompts(1, 9), past_key_values=other.past_key_values, **options)
    with pytest.raises(sw.Error, match=r"guidance_scale.*pass use_cache=False"):
        ours.generate(**prompts(1, 9), guidance_scale=2.0, **options)
    with pytest.raises(sw.Error, match="a token id is out of range"):
        ours.generate(torch.tensor([[5, 5000]]), **options)

    traces = count_traces(monkeypatch)
    theirs.load_state_dict(perturbed(ours).state_dict())
    assert_generates_alike(ours, theirs, prompts(1, 9), max_cache_len=80)
    assert not traces


def test_what_cannot_be_cached_is_refused_and_runs_without():
    ours, theirs = twins(tiny_gpt2(layers=1))
    batch = prompts(1, 3) | {"max_new_tokens": 1}
    with pytest.raises(sw.Error, match=r"call its generate\(\) without one"):
        ours.generate(**batch, past_key_values=transformers.DynamicCache())
    with pytest.raises(sw.Error, match=r"passes 'encoder_hidden_states'.*use_cache=False"):
        ours.generate(**batch, encoder_hidden_states=torch.ones(1, 2, 32))
    assert_generates_alike(copy.deepcopy(ours), theirs, prompts(1, 3), 1, use_cache=False)
    plain = pickle.loads(pickle.dumps(ours))
    assert plain.generate.__func__ is type(plain).generate


def test_prefix_tuning_is_refused_and_generates_in_pytorch():
    prefix = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    ours, theirs = twins(peft.get_peft_model(tiny_llama(), prefix))
    batch = prompts(1, 3) | {"max_new_tokens": 3}
    with pytest.raises(sw.Error, match=r"prefix tuning, type\(model\).generate"):
        ours.generate(**batch)
    assert torch.equal(type(ours).generate(ours, **batch), theirs.generate(**batch))


def test_a_model_that_drops_its_cache_is_refused():
    sizes = {"vocab_size": 9, "hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    config = transformers.Phi3Config(
        num_hidden_layers=1, original_max_position_embeddings=2, pad_token_id=0, **sizes
    )
    with pytest.raises(sw.Error, match="drops its cache at some length; pass use_cache=False"):
        sw.parallelize(transformers.Phi3ForCausalLM(config)).generate(torch.tensor([[1, 2, 3]]))


def test_rotations_that_depend_on_the_length_are_refused_briefly(capsys):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
    ours, _ = twins(tiny_llama(rope_parameters=rope))
    with pytest.raises(sw.Error, match=r"rope_utils.py:\d+: .* depends on a tensor's value"):
        ours.generate(**prompts(1, 3), max_new_tokens=1)
    assert "def forward" not in capsys.readouterr().err


def test_a_model_that_needs_a_growing_cache_is_refused():
    sizes = {"vocab_size": 9, "hidden_size": 4, "num_heads": 1, "max_position_embeddings": 8}
    config = transformers.GPTNeoConfig(num_layers=1, attention_types=[[["local"], 1]], **sizes)
    with pytest.raises(sw.Error, match="not known to work with a cache of fixed size"):
        sw.parallelize(transformers.GPTNeoForCausalLM(config)).generate(torch.tensor([[1, 2]]))


def test_saved_programs_share_a_split_cache_and_write_it_in_place(tmp_path):
    ours, theirs = twins(tiny_gpt2(layers=1), **gpt2_plan({"data": 2, "model": 2}))
    with pytest.raises(sw.Error, match="capacity= takes a positive integer"):
        sw.save_decoder(ours, tmp_path, capacity=0)
    sw.save_decoder(ours, tmp_path, batch=2, capacity=12, candidates=0)
    prefill = LoadedProgram(tmp_path / "prefill", {}, None, unbound=True)
    decode = LoadedProgram(tmp_path / "decode", {}, prefill.ranks, unbound=True)
    decode.bind([[x] for x in prefill.bind([() for _ in prefill.persistent])])
    for name, value in theirs.named_parameters():
        prefill.write(name, value.detach())
    assert decode.tensors["cache:self.0.keys"]["sharding"] == [["data"], ["model"], [], []]
    manifest = json.loads((tmp_path / "decode/manifest.json").read_text())["program"]
    assert not {"copy", "guard", "branch"} & {step["do"] for step in manifest["schedule"]}
    assert any("cache_attention" in kernel["symbol"] for kernel in manifest["kernels"])

    ids = torch.randint(100, (2, 12))

    def feed(program, length, count):
        width = program.inputs["input_ids"]["shape"][1]
        positions = (length + torch.arange(width).expand(2, -1)).clamp(max=11)
        inputs = {
            "input_ids": ids.gather(1, positions),
            "position_ids": positions,
            "attention_mask": (torch.arange(12).expand(2, -1) < length + count).long(),
            "cache_length": torch.tensor(length),
            "token_count": torch.tensor(count),
        }
        return program.run(inputs, local=False)["logits"]

    logits = [feed(prefill, 0, 4), feed(prefill, 4, 6), feed(decode, 10, 1), feed(decode, 11, 1)]
    assert_close(torch.cat(logits, 1), theirs(ids).logits[:, [3, 9, 10, 11]].detach())
    with pytest.raises(sw.Error, match="the cache holds 12 tokens"):
        feed(decode, 12, 1)


def test_each_replica_of_a_job_generates_from_its_own_prompts():
    result = run([*MPIRUN, "-n", "2", sys.executable, generation_job.__file__])
    assert result.returncode == 0, result.stderr


@pytest.mark.pretrained
@pytest.mark.parametrize("mesh", MESHES.values(), ids=MESHES)
@pytest.mark.parametrize("name", ["openai-community/gpt2", "google-t5/t5-small"])
def test_pretrained_models_give_pytorchs_tokens(name, mesh):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if "gpt2" in name:
        tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        plan, task = hugging_face.plan("gpt2", mesh), ""
    else:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
        plan, task = t5_plan(mesh), "translate English to German: "
    texts = [
        "The house is wonderful.",
        "My brother and I went to the market, because it was early.",
    ]
    batch = tokenizer([task + text for text in texts], padding=True, return_tensors="pt")
    models = twins(model, **(plan if mesh else {}))
    assert_generates_alike(*models, batch, tokens=12, num_beams=2)
    # As many rows as the beams had, so that the same programs serve.
    assert_generates_alike(*models, {k: torch.cat([x, x]) for k, x in batch.items()}, tokens=12)
