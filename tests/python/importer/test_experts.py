"""The ways to write a mixture of experts that become routed products, and one that cannot."""

import subprocess

import pytest
import torch
import torch.nn.functional as F
import transformers
from support import Function, assert_close, assert_gradients_match, perturbed
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, use_experts_implementation
from transformers.models.mixtral.modeling_mixtral import MixtralExperts

import shardwright as sw

TOKENS, SLOTS, EXPERTS, WIDTH, INNER = 7, 2, 5, 8, 4
CHOSEN = torch.tensor([[0, 1], [3, 3], [1, 0], [4, 1], [0, 3], [1, 4], [3, 0]])
SPLIT = {"mesh": {"data": 2}, "shard": {"inputs.0": ["data", None], "w": ["data", None, None]}}


def simplified(module, args, tmp_path):
    sw.export(module, args, tmp_path / "model.mlir")
    command = ["spmd-opt", tmp_path / "model.mlir", "--nn-simplify"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def sort_and_group(w, x, ids):
    chosen, order = ids.flatten().sort(stable=True)
    ends = (chosen[:, None] == torch.arange(EXPERTS)).sum(0).cumsum(0).int()
    return F.grouped_mm(x[order // SLOTS], w.mT, offs=ends) * order[:, None]


PRODUCTS = {
    "einsum": lambda w, x, ids: torch.einsum("th,tkih->tki", x, w[ids]),
    "einsum, ellipsis": lambda w, x, ids: torch.einsum("...h,...kih->...ki", x, w[ids]),
    "einsum, summed": lambda w, x, ids: torch.einsum(
        "tkih,kth->it", w[ids], torch.stack([x, x.cos()])
    ),
    "einsum, negative ids": lambda w, x, ids: torch.einsum("th,ktih->tik", x, w[ids.T - EXPERTS]),
    "bmm": lambda w, x, ids: torch.bmm(w[ids[:, 0]], x[..., None]),
    "bmm of all slots": lambda w, x, ids: torch.bmm(
        x.repeat_interleave(SLOTS, 0)[:, None], w.index_select(0, ids.flatten()).mT
    ),
    "stretched matmul": lambda w, x, ids: x[:, None, None] @ w[ids].transpose(2, 3),
    "embedding": lambda w, x, ids: (
        F.embedding(ids, w.flatten(1)).view(TOKENS, SLOTS, INNER, WIDTH) @ x[:, None, :, None]
    ),
    "grouped_mm": sort_and_group,
    "computed": lambda w, x, ids: torch.einsum("th,tkih->tki", x, torch.stack([*w.tanh()])[ids]),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_weights_are_not_copied_for_each_token(name, tmp_path):
    def loss(m, x, ids):
        y = PRODUCTS[name](m.w, x * m.scale, ids).contiguous()
        return (y.flatten().sin() * torch.arange(y.numel())).sum()

    model = Function(loss, w=torch.randn(EXPERTS, INNER, WIDTH), scale=torch.rand(WIDTH))
    args = torch.randn(TOKENS, WIDTH), CHOSEN
    assert simplified(model, args, tmp_path).count("nn.routed_einsum") == 1
    assert_gradients_match(model, args, **SPLIT)


def test_copies_that_remain_are_named():
    def halves(m, x):
        return torch.einsum("th,tkih->tki", x, m.w[x[:, :EXPERTS].topk(SLOTS).indices].tanh())

    model, x = Function(halves, w=torch.randn(EXPERTS, INNER, WIDTH)), torch.randn(TOKENS, WIDTH)
    with pytest.warns(match=r"\.py:\d+: warning: this copies an expert's weights for each token"):
        assert_close(sw.compile(model, (x,))(x), model(x).detach())


def test_an_expert_that_does_not_exist_is_an_error():
    model = Function(lambda m, *x: PRODUCTS["einsum"](m.w, *x), w=torch.ones(EXPERTS, INNER, WIDTH))
    x = torch.randn(TOKENS, WIDTH)
    with pytest.raises(sw.Error, match="an expert that is out of range: there are 5 experts"):
        sw.compile(model, (x, CHOSEN), **SPLIT)(x, CHOSEN + 1)


class Layer(torch.nn.Module):
    def __init__(self, kind, implementation):
        super().__init__()
        sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_local_experts": EXPERTS}
        self.config = transformers.MixtralConfig(experts_implementation=implementation, **sizes)
        self.experts = kind(self.config)
        self.weights = torch.nn.Parameter(torch.rand(TOKENS, SLOTS))
        for parameter in self.experts.parameters():
            torch.nn.init.normal_(parameter)

    def forward(self, x):
        return self.experts(x, top_k_weights=self.weights, top_k_index=CHOSEN).square().mean()


def test_every_implementation_of_the_interface_gives_one_program(tmp_path):
    x, programs = torch.randn(TOKENS, WIDTH), set()
    for implementation in ("eager", "batched_mm", "grouped_mm", "sonicmoe"):
        model = Layer(MixtralExperts, implementation)
        programs.add(simplified(model, (x,), tmp_path))
        assert model.config._experts_implementation == implementation
    assert [program.count("nn.routed_einsum") for program in programs] == [2]
    assert "get_interface" not in vars(ALL_EXPERTS_FUNCTIONS)


def test_a_registered_implementation_keeps_its_own_meaning(monkeypatch):
    def doubled(*args, **kwargs):
        return 2 * ALL_EXPERTS_FUNCTIONS["batched_mm"](*args, **kwargs)

    monkeypatch.setitem(ALL_EXPERTS_FUNCTIONS._local_mapping, "doubled", doubled)
    assert_gradients_match(Layer(MixtralExperts, "doubled"), (torch.randn(TOKENS, WIDTH),))


@pytest.mark.parametrize(("has_gate", "is_transposed"), [(False, False), (True, True)])
def test_the_interfaces_flags(has_gate, is_transposed):
    @use_experts_implementation(has_gate=has_gate, has_bias=True, is_transposed=is_transposed)
    class Experts(torch.nn.Module):
        def __init__(self, _):
            super().__init__()
            self.num_experts, self.act_fn = EXPERTS, F.gelu
            first = ("gate_up_proj", 2 * INNER) if has_gate else ("up_proj", INNER)
            for name, outer, inner in ((*first, WIDTH), ("down_proj", WIDTH, INNER)):
                shape = (inner, outer) if is_transposed else (outer, inner)
                setattr(self, name, torch.nn.Parameter(torch.empty(EXPERTS, *shape)))
                setattr(self, f"{name}_bias", torch.nn.Parameter(torch.empty(EXPERTS, outer)))

    assert_gradients_match(Layer(Experts, "batched_mm"), (torch.randn(TOKENS, WIDTH),))


def test_autocast_narrows_the_experts_products(tmp_path):
    class Narrow(Layer):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                return super().forward(x)

    model, x = Narrow(MixtralExperts, "eager"), torch.randn(TOKENS, WIDTH)
    lines = simplified(model, (x,), tmp_path).splitlines()
    assert [line.endswith("xbf16>") for line in lines if "nn.routed_einsum" in line] == [True] * 2
    assert_close(sw.compile(model, (x,))(x), model(x), tolerance=2e-2)


@pytest.mark.parametrize("skips_idle", [False, True])
def test_a_loop_over_experts_is_refused_with_the_way_out(skips_idle):
    class Looping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(2))

        def forward(self, x):
            y = torch.zeros_like(x)
            for number, expert in enumerate(self.experts):
                (tokens,) = torch.where(x.argmax(1) == number)
                if not skips_idle or len(tokens):
                    y[tokens] = expert(x[tokens])
            return y

    with pytest.raises(sw.Error, match=r"(?s)test_experts.py:\d+.*stack their weights"):
        sw.compile(perturbed(Looping()), (torch.randn(TOKENS, WIDTH),))
