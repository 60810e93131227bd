"""What each nn op must do about padding. An op that is not here is refused."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from shardwright.importer.builder import Padding, Shape, Value, resized
from shardwright.importer.sizes.builder import Handler, PaddedBuilder, stale_in, stale_sizes
from shardwright.importer.sizes.size import compacted, factors_of, regroup, varies
from shardwright.importer.sizes.symbols import has_bounds
from shardwright.importer.sizes.windows import WINDOW_HANDLERS
from shardwright.importer.sizes.written_op import WrittenOp
from shardwright.importer.syntax import UnsupportedError, extreme

HANDLERS: dict[str, Handler] = dict(WINDOW_HANDLERS)

_ELEMENTWISE = (
    "abs add and cast compare cos detach div erf exp floor floor_div gelu log maximum minimum mul "
    "neg not or pow relu rem rsqrt select sigmoid silu sin sqrt sub tanh xor"
)


def _handles(names: str) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return add


def _passed_on(*operands: Value) -> Padding:
    return Padding(stale_sizes(*operands), is_uniform=all(map(_is_uniform, operands)))


def _is_uniform(x: Value) -> bool:
    return x.rank == 0 or x.padding.is_uniform


def _refuse_varying(sizes: Sequence[int], what: str) -> None:
    if varies(*sizes):
        raise UnsupportedError(f"whose {what} varies")


@_handles(_ELEMENTWISE)
def _elementwise(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """Masks and positions stay stale, so that the compiler can still see their patterns."""
    first, is_float = op.operands[0], op.types[0][1].is_floating_point
    if op.name in ("cast", "detach") and is_float and first.dtype.is_floating_point:
        return ir.emit(op, first, padding=first.padding)
    # A division of integers checks its divisor, padding and all.
    is_harmless = not is_float and op.name not in ("floor_div", "rem", "div", "pow")
    if is_harmless or (op.name == "select" and all(map(_is_uniform, op.operands[1:]))):
        return ir.emit(op, *op.operands, padding=_passed_on(*op.operands))
    uniform = Padding(is_uniform=all(map(_is_uniform, op.operands)))
    return ir.emit(op, *map(ir.cleaned, op.operands), padding=uniform)


@_handles("transpose")
def _transpose(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    return ir.emit(op, *op.operands, padding=_passed_on(*op.operands))


@_handles("slice")
def _slice(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """The builder itself slices a dimension that varies."""
    _refuse_varying([op.operands[0].shape[op.number("dim")]], "dimension")
    return _transpose(ir, op)


@_handles("broadcast")
def _broadcast(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    (x,) = op.operands
    counted = x.padding.counted_dim
    counted = None if counted is None else op.numbers("dims")[counted]
    return ir.emit(op, x, padding=replace(_passed_on(x), counted_dim=counted))


@_handles("reshape")
def _reshape(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    (x,) = op.operands
    if 0 in x.shape:
        return [ir.constant(0, x.dtype, op.shape)]
    if (shape := regroup(x.shape, op.shape)) is None:
        _refuse_varying([] if varies(*x.shape) else op.shape, "result alone")
        return [ir.rearrange(x, op.shape)]
    padding = _passed_on(x)
    long = [dim for dim, size in enumerate(shape) if size != 1]
    if x.padding.counted_dim is not None and [shape[dim] for dim in long] == [
        x.shape[x.padding.counted_dim]
    ]:
        padding = replace(padding, counted_dim=long[0])
    with ir.plainly():
        return [replace(ir.reshape(x, shape), padding=padding)]


@_handles("concat")
def _concat(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    dim = op.number("dim")
    parts = [ir.compact(x, [dim]) for x in op.operands]
    (joined,) = ir.emit(op, *parts, padding=Padding(stale_sizes(*parts)))
    sizes = [x.shape[dim] for x in parts]
    if varies(*sizes[:-1]):
        # Each element skips the padding of the parts before its own.
        with ir.plainly():
            places = numbers = ir.iota([op.shape[dim]], 0)
            for count in range(1, len(parts)):
                start = sum(sizes[:count])
                skipped = ir.map("sub", ir.bound_of(start), start)
                later = ir.compare("ge", numbers, start)
                places = ir.select(later, ir.map("add", numbers, skipped), places)
            last = ir.bound_of(sum(sizes) - 1)
            places = ir.broadcast(ir.map("minimum", places, last), joined.shape, [dim])
            moved = ir.op(f"gather {joined}, {places} dim {dim}", [joined, places], joined.shape)
        joined = replace(moved, padding=joined.padding)
    return [stale_in(joined, compacted(op.shape[dim]))]


@_handles("pad")
def _pad(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    if has_bounds(op.word("low")):
        raise UnsupportedError("by a number that varies, at the start")
    dim = op.number("dim")
    x = ir.compact(op.operands[0], [dim])
    (padded,) = ir.emit(op, x, padding=Padding(stale_sizes(x)))
    if varies(x.shape[dim]):
        with ir.plainly():
            filler = ir.new_value((), x.dtype)
            ir.write(f"{filler} = nn.constant dense<{op.word('value')}> : {filler.type}")
            position = ir.iota((op.shape[dim], *[1] * (x.rank - dim - 1)), 0)
            is_own = ir.compare("lt", position, x.shape[dim] + op.number("low"))
            filled = ir.select(is_own, padded, filler)
        padded = replace(filled, shape=padded.shape, padding=padded.padding)
    return [stale_in(padded, compacted(op.shape[dim]))]


@_handles("reduce")
def _reduce(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    (x,) = op.operands
    kind, dims = op.word("reduce"), op.numbers("dims")
    count = math.prod(x.shape[dim] for dim in dims)
    if not varies(count):
        return ir.emit(op, x, padding=Padding(stale_sizes(x)))
    neutral = 0 if kind in ("sum", "mean") else extreme(x.dtype, is_lowest=kind == "max")
    (result,) = ir.emit(op, ir.masked(x, dims, neutral))
    if kind != "mean":
        return [result]
    # The sum alone could be too large for the type.
    ratio = ir.map("div", ir.cast(ir.bound_of(count), torch.float32), count)
    return [ir.cast(ir.map("mul", ir.cast(result, torch.float32), ratio), x.dtype)]


@_handles("argmax")
def _argmax(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    dims = op.numbers("dim")
    x = ir.compact(op.operands[0], dims)
    return ir.emit(op, ir.masked(x, dims, extreme(x.dtype, is_lowest=True)))


@_handles("top_k")
def _top_k(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """The padding ranks last, and loses a tie by its index."""
    dim = op.number("dim")
    x = ir.compact(op.operands[0], [dim])
    last = extreme(x.dtype, is_lowest="smallest" not in op.text)
    if op.shape[dim] != x.shape[dim]:
        _check_choice(ir, op.shape[dim], x.shape[dim])
    picked = ir.emit(op, ir.masked(x, [dim], math.nan if last == math.inf else last))
    return [stale_in(each, each.shape[dim]) for each in picked]


def _check_choice(ir: PaddedBuilder, count: int, size: int) -> None:
    _refuse_varying([count], "number of picks")
    if varies(size):
        enough = ir.compare("ge", ir.constant(size, torch.int64), count)
        ir.check(enough, f"a dimension whose size varies has fewer than {count} elements to pick")


@_handles("cumsum cummax")
def _cumsum(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    dim = op.number("dim")
    x = ir.compact(op.operands[0], [dim])
    return ir.emit(op, x, padding=stale_in(x, x.shape[dim]).padding)


@_handles("softmax log_softmax")
def _softmax(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    (x,), dim = op.operands, op.number("dim")
    (result,) = ir.emit(op, ir.masked(x, [dim], -math.inf))
    if op.name == "softmax" and varies(x.shape[dim]):
        return [replace(result, padding=Padding(zero_dim=dim))]
    return [stale_in(result, x.shape[dim])]


@_handles("layer_norm rms_norm")
def _norm(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    _refuse_varying(op.shape[op.number("axis") :], "normalized shape")
    return ir.emit(op, *map(ir.cleaned, op.operands))


@_handles("matmul einsum")
def _product(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    lhs, rhs = op.operands
    contracted = [lhs.rank - 1]
    if op.name == "einsum":
        terms, _, result = op.text.split('"')[1].partition("->")
        contracted = [dim for dim, x in enumerate(terms.split(",")[0]) if x not in result]
    return ir.emit(op, ir.masked(lhs, contracted, 0), ir.cleaned(rhs))


@_handles("routed_einsum")
def _routed(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """A token in the padding goes where the first one does."""
    _refuse_varying([*op.operands[1].shape, op.operands[2].shape[-1]], "weight or number of slots")
    return ir.emit(op, *map(ir.cleaned, op.operands))


@_handles("gather embedding")
def _gather(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    x, indices = op.operands
    dim = op.number("dim") if op.name == "gather" else 0
    if op.name == "gather" and indices.padding.counted_dim == dim and x.shape == indices.shape:
        return [x]
    if varies(size := x.shape[dim]):
        indices = ir.cast(indices, torch.int64)
        inside = ir.map("and", ir.compare("ge", indices, 0), ir.compare("lt", indices, size))
        ir.check(inside, "an index is out of range for a dimension whose size varies")
    indices = ir.place(ir.cleaned(indices), size)
    return ir.emit(op, x, indices, padding=Padding(stale_sizes(x)))


@_handles("scatter scatter_reduce")
def _scatter(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """The padding's indices repeat real ones, so they are made ones that the op drops."""
    dim = op.number("dim")
    x = ir.settled(op.operands[0])
    # The updates may stay where they are along `dim`, so that a split of it sends nothing.
    others = [other for other in range(x.rank) if other != dim]
    indices, updates = (ir.cleaned(ir.compact(part, others)) for part in op.operands[1:])
    indices, size = ir.cast(indices, torch.int64), x.shape[dim]
    if "unchecked" not in op.text:
        inside = ir.map("and", ir.compare("ge", indices, 0), ir.compare("lt", indices, size))
        ir.check(inside, "an index is out of range for the dimension that it writes to")
        op = replace(op, text=f"{op.text} {{unchecked}}")
    (result,) = ir.emit(op, x, ir.masked(indices, [dim], -1), updates)
    return [stale_in(result, size)]


@_handles("ctc_loss")
def _ctc_loss(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """The counts keep the op from the padding, if they are within the real sizes."""
    log_probs, labels, frames, counts = map(ir.settled, op.operands)
    _refuse_varying(log_probs.shape[2:], "number of classes")
    ir.check(ir.compare("le", frames, log_probs.shape[1]), "an input length is out of range")
    ir.check(ir.compare("le", counts, labels.shape[1]), "a target length is out of range")
    # A row of the padding has no frames, since zero times an infinite loss's gradient is NaN.
    losses = ir.emit(op, log_probs, labels, ir.masked(frames, [0], 0), ir.masked(counts, [0], 0))
    return [stale_in(x, *x.shape) for x in losses]


def _counted(ir: PaddedBuilder, op: WrittenOp, shape: Shape) -> WrittenOp:
    """Has a random op count the elements of `shape` as if there were no padding."""
    last = max((dim for dim, size in enumerate(shape) if varies(size)), default=0)
    if last == 0:
        return op
    sizes = [ir.constant(size, torch.int32, [1]) for size in shape[: last + 1]]
    return op.with_operand("key", ir.concat(sizes, 0))


@_handles("uniform")
def _uniform(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    op = _counted(ir, op, op.shape)
    return ir.emit(op, *op.operands)


@_handles("categorical")
def _categorical(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    x = ir.compact(op.operands[0])
    _check_choice(ir, op.shape[-1], x.shape[-1])
    op = _counted(ir, replace(op, operands=(ir.masked(x, [x.rank - 1], -math.inf),)), x.shape)
    return [stale_in(drawn, *drawn.shape) for drawn in ir.emit(op, *op.operands)]


@_handles("dropout")
def _dropout(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    (x,) = op.operands
    shape = tuple(part for size in x.shape for part in factors_of(size) or [size])
    with ir.plainly():
        op = _counted(ir, replace(op, operands=(ir.reshape(x, shape),)).with_shape(shape), shape)
        results = ir.emit(op, *op.operands)
        return [replace(ir.reshape(result, x.shape), padding=x.padding) for result in results]


@_handles("attention")
def _attention(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """A query in the padding gets a mean of the values, which is harmless too."""
    q, k, v = map(ir.settled, op.operands[:3])
    masks = [ir.compact(mask) for mask in op.operands[3:]]
    _refuse_varying(
        [q.shape[-1], q.shape[-3]] if q.shape[-3] != k.shape[-3] else q.shape[-1:], "head"
    )
    scores = resized(q.shape, q.rank - 1, k.shape[-2])
    op = replace(op, operands=(q, k, v, *masks))
    # No real query comes after a key in the padding.
    is_hidden = "causal" in op.text and "mask" not in op.text and scores[-2] == scores[-1]
    if varies(scores[-1]) and not is_hidden:
        real = ir.is_real(scores, q.rank - 1)
        with ir.plainly():
            if not masks:
                op = op.with_operand("mask", real)
            elif masks[0].dtype == torch.bool:
                op = replace(op, operands=(q, k, v, ir.map("and", masks[0], real)))
            else:
                levels = (ir.constant(level, masks[0].dtype) for level in (0, -math.inf))
                hidden = ir.map("add", masks[0], ir.select(real, *levels))
                op = replace(op, operands=(q, k, v, hidden))
    if "dropout" in op.text:
        op = _counted(ir, op, scores)
    return ir.emit(op, *op.operands)


@_handles("cross_entropy linear_cross_entropy")
def _loss(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    """The padding's labels are ignored ones."""
    operands, ignored = list(op.operands), op.number("ignore_index")
    at = 1 if op.name == "cross_entropy" else 2
    labels = ir.masked(ir.cast(operands[at], torch.int64), range(operands[at].rank), ignored)
    operands[at] = labels
    if op.name == "linear_cross_entropy":
        _refuse_varying(operands[1].shape, "weight")
        operands[0] = ir.cleaned(operands[0])
    elif varies(classes := operands[0].shape[-1]):
        if len(operands) > 2 or float(op.word("label_smoothing")):
            raise UnsupportedError("with weights or smoothing, and classes that vary")
        last = [operands[0].rank - 1]
        operands[0] = ir.masked(ir.compact(operands[0], last), last, -math.inf)
        fits = [ir.compare("lt", labels, classes), ir.compare("eq", labels, ignored)]
        ir.check(ir.map("or", *fits), "a label is out of range")
    return [stale_in(x, *x.shape) for x in ir.emit(op, *operands)]
