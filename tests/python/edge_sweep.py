"""Every elementwise op and reduction that is imported, against PyTorch, on edge values.

As a script it sweeps all types with all numbers, for each seed that it is given.
"""

import functools
import re
import sys
import warnings
from math import inf, isnan, nan

import torch
from support import Function
from torch import special
from torch.nn import functional

import shardwright as sw

FLOATS = [torch.float32, torch.bfloat16, torch.float16]
TYPES = [*FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
NUMBERS = [0, 1, -1, 2, -2, 3, 300, 2**31, -(2**40), True]
NUMBERS += [0.5, -0.5, 0.1, -2.5, 1e-8, 1e5, 1e39, inf, -inf, nan]


def named(owner, names):
    return {name: getattr(owner, name) for name in names.split()}


UNARY = {
    **named(torch, "abs neg sign sgn floor ceil trunc frac square reciprocal sqrt rsqrt exp log"),
    **named(torch, "log1p sin cos sinc tanh erf sigmoid logit deg2rad rad2deg nan_to_num isnan"),
    **named(torch, "isinf isfinite isposinf isneginf logical_not bitwise_not"),
    **named(torch, "round expm1 sinh cosh asinh acosh atanh tan asin acos atan exp2 log2 log10"),
    **named(functional, "relu relu6 leaky_relu gelu silu mish softplus softsign logsigmoid"),
    **named(functional, "hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink"),
    **named(special, "entr ndtr"),
    "gelu by tanh": functools.partial(functional.gelu, approximate="tanh"),
    "threshold": lambda x: functional.threshold(x, 1, 2),
    "logit with eps": lambda x: torch.logit(x, 0.125),
    "clamp between numbers": lambda x: x.clamp(-1, 2),
    "clamp between crossed numbers": lambda x: x.clamp(2, -1),
    "clamp to one number": lambda x: x.clamp(1, 1),
    "to bool": lambda x: x.bool(),
    **{f"to {dtype}": lambda x, dtype=dtype: x.to(dtype) for dtype in FLOATS},
}

LOSSES = "mse_loss l1_loss smooth_l1_loss huber_loss soft_margin_loss kl_div"
LOSSES += " binary_cross_entropy binary_cross_entropy_with_logits"
BINARY = {
    **named(torch, "add sub mul div pow maximum minimum eq ne lt le gt ge isclose heaviside"),
    **named(torch, "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"),
    **named(torch, "clamp_min clamp_max logaddexp xlogy atan2"),
    **named(torch, "bitwise_left_shift bitwise_right_shift"),
    **named(special, "xlog1py"),
    "clamp from below": lambda x, y: x.clamp(min=y),
    "clamp from above": lambda x, y: x.clamp(max=y),
    "add with alpha": lambda x, y: torch.add(x, y, alpha=2),
    "addcmul": lambda x, y: torch.addcmul(x, x, y, value=2),
    "addcdiv": lambda x, y: torch.addcdiv(x, x, y, value=2),
    "lerp": lambda x, y: torch.lerp(x, y, 0.25),
    "where": lambda x, y: torch.where(x > y, x, y),
    "glu": lambda x, y: functional.glu(torch.stack([x, y], 1)),
    "prelu": lambda x, y: functional.prelu(x[None], y.nan_to_num(1, 2, 3))[0],
    **{
        name: functools.partial(loss, reduction="none")
        for name, loss in named(functional, LOSSES).items()
    },
}

DIVISIONS = {
    **named(torch, "floor_divide remainder fmod"),
    "div floor": functools.partial(torch.div, rounding_mode="floor"),
    "div trunc": functools.partial(torch.div, rounding_mode="trunc"),
}

WITH_A_NUMBER = {
    **named(torch, "add rsub mul div pow eq lt ge clamp_max"),
    **DIVISIONS,
    "clamp": lambda x, number: x.clamp(min=number),
    "as the base": lambda x, number: number**x,
    "as the dividend": lambda x, number: number / x,
    "as alpha": lambda x, number: torch.add(x, x, alpha=number),
    "masked_fill": lambda x, number: x.masked_fill(x > 0, number),
}

REDUCTIONS = {
    **named(torch, "sum nansum mean nanmean amax amin argmax argmin any all count_nonzero"),
    **named(torch, "var std logsumexp cumsum softmax log_softmax"),
    **named(torch, "prod logcumsumexp"),
    "cumprod": lambda x, dim: x.detach().cumprod(dim),
    "sort": lambda x, dim: x.sort(dim=dim, stable=True).values,
    "argsort": lambda x, dim: x.argsort(dim=dim, descending=True, stable=True),
    "cummax": lambda x, dim: x.cummax(dim).values,
    "index of cummin": lambda x, dim: x.cummin(dim).indices,
    "median": lambda x, dim: x.detach().median(dim).values,
    "searchsorted": lambda x, dim: torch.searchsorted(x.sort(dim).values, x.flip(0)),
    "max": lambda x, dim: x.max(dim).values,
    "min": lambda x, dim: x.min(dim).values,
    "index of max": lambda x, dim: x.max(dim).indices,
    "index of min": lambda x, dim: x.min(dim).indices,
    "max of all": lambda x, dim: x.max(),
    "min of all": lambda x, dim: x.min(),
    "max of all, with ties": lambda x, dim: x.nan_to_num().max(),
    "aminmax": lambda x, dim: torch.stack(torch.aminmax(x, dim=dim), 1),
    "var of one": lambda x, dim: x[:, :1].var(dim),
    "sum of none": lambda x, dim: x[:, :0].sum(dim),
    "mean of none": lambda x, dim: x[:, :0].mean(dim),
    "any of none": lambda x, dim: x[:, :0].any(dim),
    "all of none": lambda x, dim: x[:, :0].all(dim),
    "any over no dimension": lambda x, dim: x.any(()),
    "std_mean": lambda x, dim: torch.stack(torch.std_mean(x.nan_to_num(1, 2, 3), dim), 1),
    "cosine_similarity": lambda x, dim: functional.cosine_similarity(x, x.detach().flip(1), dim),
    "norm": lambda x, dim: x.norm(dim=dim),
    "normalize": lambda x, dim: functional.normalize(x, dim=dim),
    **{
        f"{order}-norm": lambda x, dim, order=order: torch.linalg.vector_norm(x, order, dim)
        for order in (0, 1, 2, 3, 0.5, -1, inf, -inf)
    },
}


# These cases' gradients are not compared where there is no derivative: where an operand is NaN, or
# where PyTorch's result or gradient is not finite. All other cases agree there too.
SINGULAR = re.compile(
    "logit|logsigmoid|hardshrink|entr|xlog|prelu|smooth_l1|huber|kl_div|binary_cross_entropy|fmod$"
    "|clamp between$|nanmean|amax|amin$|m.. of all$|var$|logsumexp|(3|0.5|-1)-norm|pow -0.5"
    "|as the dividend|aminmax|acosh|asin$|acos$|atan2|logcumsumexp"
)


def edge_values(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        return torch.tensor([0, 1, -1, 2, -2, 3, -3, 6, 100, low, low + 1, high]).to(dtype)
    sizes = torch.tensor([0, 1e-4, 0.125, 0.5, 1, 2, 3, 6, 30, 100, 6e4, inf], dtype=dtype)
    return torch.cat([sizes, -sizes, torch.tensor([nan], dtype=dtype)])


def make_cases(dtype, seed, numbers):
    """Each case's function and operands. PyTorch may refuse some."""
    generator = torch.Generator().manual_seed(seed)
    edges = edge_values(dtype)
    values = torch.cat([edges, (4 * torch.randn(7, generator=generator)).to(dtype)])
    x, y = torch.cartesian_prod(values, values).T.contiguous()
    # Rows of one value, in which all tie, and rows of edge values.
    drawn = edges[torch.randint(len(edges), (100, 4), generator=generator)]
    rows = torch.cat([values[:, None].expand(-1, 4), drawn])
    divisors = y
    if dtype not in (*FLOATS, torch.bool):
        # PyTorch raises an error for 0, and the process dies of the lowest integer over -1.
        divisors = y.masked_fill((y == 0) | (y == -1) & (x == x.min()), 5)

    cases = {name: (function, [values]) for name, function in UNARY.items()}
    cases |= {name: (function, [x, y]) for name, function in BINARY.items()}
    cases |= {name: (function, [x, divisors]) for name, function in DIVISIONS.items()}
    shares = [z.float().abs().clamp(max=1).nan_to_num(0.25).to(dtype) for z in (x, y)]
    cases["binary_cross_entropy"] = (BINARY["binary_cross_entropy"], shares)
    cases["kl_div"] = (BINARY["kl_div"], [x, shares[1]])
    cases["clamp between"] = (torch.clamp, [x, y, y[torch.randperm(len(y), generator=generator)]])
    ties = torch.cartesian_prod(*[torch.tensor([0, 1, 2]).to(dtype)] * 3).T.contiguous()
    cases["clamp among ties"] = (torch.clamp, list(ties))
    for name, function in REDUCTIONS.items():
        cases[name] = (functools.partial(function, dim=1), [rows])
    for name, function in WITH_A_NUMBER.items():
        for number in numbers:
            if is_comparable(name, number, dtype):
                cases[f"{name} {number}"] = (lambda x, f=function, n=number: f(x, n), [values])
    if dtype not in FLOATS:
        del cases["pow"]  # Integers to the power of an integer tensor are refused.
    return cases


def is_comparable(name, number, dtype):
    if name == "clamp":
        # PyTorch's CPU kernel ignores a NaN here, unlike clamp_min and a NaN in a tensor.
        return not isnan(number)
    if name == "as the base":
        return number != 1e39 and (dtype in FLOATS or isinstance(number, float))
    if name == "pow":
        return dtype != torch.bool or number is not True
    return dtype in FLOATS or name not in DIVISIONS or number != -1


def evaluate(function, operands):
    try:
        return function(*operands)
    except (RuntimeError, TypeError):
        return None


def weighted_sum(result):
    weights = 1.0 - 3 * (torch.arange(result.numel()) % 2)
    return (result.flatten().float() * weights).sum()


def differentiate(function, operands):
    leaves = [x.clone().requires_grad_() for x in operands]
    return evaluate(lambda: torch.autograd.grad(weighted_sum(function(*leaves)), leaves), [])


def widened(operands):
    return [x.double() if x.is_floating_point() else x for x in operands]


def describe_difference(name, operands, actual, expected, exact):
    """An element may be PyTorch's or, where that is less accurate, PyTorch's in float64."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    right = actual == expected
    if actual.is_floating_point():
        epsilon = torch.finfo(actual.dtype).eps
        # What cancels, as in the tails of GELU, is accurate only relative to its terms.
        terms = 1
        if name == "gradient 0 of var":
            terms = expected.nan_to_num(0, 0, 0).abs().amax(1, keepdim=True).clamp(min=1)
        for reference in (expected.double(), exact.to(actual.dtype).double()):
            limit = max(2 * epsilon, 1e-5) * reference.abs() + 4 * epsilon * terms
            right |= ((actual - reference).abs() <= limit) & reference.isfinite()
            right |= (actual == reference) | actual.isnan() & reference.isnan()
    wrong = (~right).nonzero().tolist()
    examples = [
        f"{[x[index[0]].tolist() for x in operands] if index else ''} gives "
        f"{actual[*index].item():.7g}, not {expected[*index].item():.7g}"
        for index in wrong[:: max(len(wrong) // 2, 1)][:3]
    ]
    return [f"{name}: {len(wrong)} wrong; {'; '.join(examples)}"] if wrong else []


def compare_values(cases, **options):
    expected = {name: evaluate(*case) for name, case in cases.items()}
    cases = {name: case for name, case in cases.items() if expected[name] is not None}
    inputs = {id(x): x for _, operands in cases.values() for x in operands}

    def run_all(_, *given):
        given = dict(zip(inputs, given, strict=True))
        return [f(*(given[id(x)] for x in operands)) for f, operands in cases.values()]

    results = sw.compile(Function(run_all), tuple(inputs.values()), **options)(*inputs.values())
    differences = []
    for (name, (function, operands)), actual in zip(cases.items(), results, strict=True):
        exact = evaluate(function, widened(operands))
        exact = expected[name] if exact is None else exact
        differences += describe_difference(name, operands, actual, expected[name], exact)
    return differences


def has_derivative(function, operands, gradient):
    result = function(*operands).isfinite() & function(*widened(operands)).isfinite()
    result = result.all(1) if result.dim() == 2 and result.shape != gradient.shape else result
    result = result[..., None] if result.dim() < gradient.dim() else result
    return result & gradient.isfinite() & ~torch.stack(operands).isnan().any(0)


def compare_gradients(cases, **options):
    expected = {name: differentiate(*case) for name, case in cases.items()}
    cases = {name: case for name, case in cases.items() if expected[name] is not None}
    keys = {name: [f"p{i}_{j}" for j in range(len(cases[name][1]))] for i, name in enumerate(cases)}
    parameters = {
        key: x.clone() for name in cases for key, x in zip(keys[name], cases[name][1], strict=True)
    }

    def loss(module):
        results = [f(*(getattr(module, key) for key in keys[n])) for n, (f, _) in cases.items()]
        return torch.stack([weighted_sum(result) for result in results]).sum()

    _, gradients = sw.compile(Function(loss, **parameters), (), grad=True, **options)()
    differences = []
    for name, (function, operands) in cases.items():
        exact = differentiate(function, widened(operands))
        for i, key in enumerate(keys[name]):
            label = f"gradient {i} of {name}"
            actual, wanted = gradients[key], expected[name][i]
            if SINGULAR.match(name):
                actual = actual.where(has_derivative(function, operands, wanted), wanted)
            differences += describe_difference(label, operands, actual, wanted, exact[i])
    return differences


def sweep(dtype, seed=0, numbers=NUMBERS, **options):
    """Describes each case that differs from PyTorch."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*degrees of freedom")
        cases = make_cases(dtype, seed, numbers)
        gradients = compare_gradients(cases, **options) if dtype in FLOATS else []
        return compare_values(cases, **options) + gradients


if __name__ == "__main__":
    found = [
        f"seed {seed}, {dtype}, {difference}"
        for seed in map(int, sys.argv[1:] or [0])
        for dtype in TYPES
        for difference in sweep(dtype, seed)
    ]
    sys.exit("\n".join(found) or 0)
