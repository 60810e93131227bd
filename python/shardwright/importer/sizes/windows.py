"""Sliding windows along dimensions whose sizes vary: their padding stands in for the op's own."""

from shardwright.importer import syntax
from shardwright.importer.builder import Value
from shardwright.importer.sizes.builder import Handler, PaddedBuilder, stale_in
from shardwright.importer.sizes.size import varies
from shardwright.importer.sizes.written_op import WrittenOp


def _slide(ir: PaddedBuilder, op: WrittenOp) -> list[Value]:
    x, *weights = op.operands
    count, first = len(op.numbers("strides")), 2 if weights else op.number("dim")
    tapped = x.shape if op.name == "overlap_add" else op.shape
    if varies(*(weights[0].shape if weights else tapped[-count:])):
        raise syntax.UnsupportedError("whose channels or taps vary")
    is_lowest = op.name == "windows" and op.word("value") != syntax.literal(0, x.dtype)
    dims = range(first, first + count)
    x = ir.masked(ir.compact(x, dims), dims, syntax.extreme(x.dtype, is_lowest) if is_lowest else 0)
    (result,) = ir.emit(op, x, *weights)
    return [stale_in(result, *(result.shape[dim] for dim in dims))]


WINDOW_HANDLERS: dict[str, Handler] = dict.fromkeys(
    ["windows", "overlap_add", "convolution", "convolution_transpose"], _slide
)
