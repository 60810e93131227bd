#include "shardwright/check/random/generators.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace shardwright::check {
namespace {

void writeReduce(ProgramWriter &w) {
  Variable x = w.pick(Kinds::All, 1);
  StringRef kind = w.dice.pick({"max", "min"});
  if (x.type.is(Kinds::Numbers) && w.dice.chance(0.65))
    kind = x.type.is(Kinds::Floats) && w.dice.chance(0.35) ? "mean" : "sum";
  Shape dims;
  TensorType type{{}, x.type.element};
  int64_t reduced = w.dice.below(x.type.rank());
  for (int64_t dim : seq(x.type.rank())) {
    if (dim == reduced || w.dice.chance(0.25))
      dims.push_back(dim);
    else
      type.shape.push_back(x.type.shape[dim]);
  }
  w.emit(formatv("nn.reduce {0} % dims [{1}]", kind, joinNumbers(dims)), x,
         type);
}

void writeArgmax(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Numbers, 1);
  int64_t dim = w.dice.below(x.type.rank());
  w.emit(formatv("nn.argmax % dim {0}", dim), x,
         x.type.without(dim).withElement("i64"));
}

/// Long enough for a sorting network.
void writeLongSort(ProgramWriter &w) {
  Variable x = w.obtain({{w.dice.between(1, 2), w.dice.between(257, 300)},
                         w.pickElement(Kinds::Numbers)});
  w.emitAll("nn.top_k % dim 1", x, {x.type, x.type.withElement("i64")});
}

void writeTopK(ProgramWriter &w) {
  if (w.dice.chance(0.05))
    return writeLongSort(w);
  Variable x = w.pick(Kinds::Numbers, 1);
  int64_t dim = w.dice.below(x.type.rank());
  TensorType type = x.type.withSize(dim, w.dice.between(1, x.type.shape[dim]));
  w.emitAll(formatv("nn.top_k % dim {0}{1}", dim,
                    w.dice.chance(0.3) ? " {smallest}" : ""),
            x, {type, type.withElement("i64")});
}

void writeScan(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Numbers, 1);
  StringRef op = w.dice.pick({"cumsum", "cumsum", "cummax"});
  w.emit(formatv("nn.{0} % dim {1}", op, w.dice.below(x.type.rank())), x,
         x.type);
}

void writeMatmul(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 2);
  TensorType other{
      Shape(ArrayRef(x.type.shape).drop_back(2).take_back(w.dice.below(3))),
      x.type.element};
  for (int64_t &size : other.shape)
    if (w.dice.chance(0.2))
      size = 1;
  int64_t last = x.type.rank() - 1;
  int64_t size = w.pickSize();
  if (w.dice.chance(0.75)) {
    append_values(other.shape, x.type.shape[last], size);
    w.emit("nn.matmul %, %", {x, w.obtain(other)}, x.type.withSize(last, size));
  } else {
    append_values(other.shape, size, x.type.shape[last - 1]);
    w.emit("nn.matmul %, %", {w.obtain(other), x},
           x.type.withSize(last - 1, size));
  }
}

void writeEinsum(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  // Letter 'a' + i has the size sizes[i].
  Shape sizes = x.type.shape;
  std::string lhs, rhs, result;
  for (int64_t dim : seq(x.type.rank())) {
    char letter = static_cast<char>('a' + dim);
    lhs += letter;
    bool isShared = w.dice.chance(0.6);
    if (isShared)
      rhs += letter;
    if (!isShared || w.dice.chance(0.35))
      result += letter;
  }
  if (result.size() < 4 && w.dice.chance(0.8)) {
    rhs += static_cast<char>('a' + sizes.size());
    result += rhs.back();
    sizes.push_back(w.pickSize());
  }
  w.dice.shuffle(rhs);
  w.dice.shuffle(result);

  auto typeOf = [&](StringRef term, StringRef element) {
    TensorType type{{}, element};
    for (char letter : term)
      type.shape.push_back(sizes[letter - 'a']);
    return type;
  };
  Variable y = w.obtain(typeOf(rhs, x.type.element));
  w.emit(formatv("nn.einsum \"{0},{1}->{2}\" %, %", lhs, rhs, result), {x, y},
         typeOf(result, w.dice.chance(0.2) ? "f32" : x.type.element));
}

void writeEmbedding(ProgramWriter &w) {
  Variable table = w.pick(Kinds::All, 2);
  if (table.type.rank() > 2)
    table = w.obtain({w.pickShape(2, 2), table.type.element});
  Variable ids = w.obtainIndices(w.pickShape(0, 2), table.type.shape[0]);
  TensorType type = ids.type.withElement(table.type.element);
  type.shape.push_back(table.type.shape[1]);
  std::string syntax = "nn.embedding %, %";
  if (w.dice.chance(0.2))
    syntax +=
        formatv(" {{padding_idx = {0}}", w.dice.below(table.type.shape[0]));
  w.emit(syntax, {table, ids}, type);
}

void writeGather(ProgramWriter &w) {
  Variable x = w.pick(Kinds::All, 1);
  int64_t dim = w.dice.below(x.type.rank());
  TensorType type = x.type.withSize(dim, w.dice.between(1, 6));
  w.emit(formatv("nn.gather %, % dim {0}", dim),
         {x, w.obtainIndices(type.shape, x.type.shape[dim])}, type);
}

/// The indices are consecutive, since any of equal ones could win. Those of an
/// unchecked op may run past either end.
void writeScatter(ProgramWriter &w) {
  Variable x = w.pick(Kinds::All, 1);
  int64_t dim = w.dice.below(x.type.rank()), size = x.type.shape[dim];
  TensorType type = x.type.withSize(dim, w.dice.between(1, size));
  TensorType indexType = type.withElement("i64");
  Variable start = w.obtainBroadcastable(indexType.withSize(dim, 1));
  Variable iota = w.define(
      formatv("nn.iota dim {0} : {1}", dim, indexType.str()), indexType)[0];
  Variable indices = w.emit("nn.add %, %", {iota, start}, indexType);
  bool isChecked = w.dice.chance(0.6);
  if (isChecked)
    indices =
        w.emit("nn.rem %, %",
               {indices, w.constant({{}, "i64"}, static_cast<double>(size))},
               indexType);
  w.emit(formatv("nn.scatter %, %, % dim {0}{1}", dim,
                 isChecked ? "" : " {unchecked}"),
         {x, indices, w.obtain(type)}, x.type);
}

void writeScatterReduce(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Numbers, 1);
  int64_t dim = w.dice.below(x.type.rank());
  TensorType type = x.type.withSize(dim, w.pickSize());
  w.emit(formatv("nn.scatter_reduce {0} %, %, % dim {1}",
                 w.dice.pick({"sum", "sum", "max", "min"}), dim),
         {x, w.obtainIndices(type.shape, x.type.shape[dim]), w.obtain(type)},
         x.type);
}

} // namespace

void writeLinearOp(ProgramWriter &writer) {
  writer.dice.pick({writeReduce, writeReduce, writeReduce, writeReduce,
                    writeArgmax, writeTopK, writeScan, writeMatmul, writeMatmul,
                    writeEinsum, writeEinsum, writeEmbedding, writeGather,
                    writeScatter, writeScatterReduce})(writer);
}

Variable writeTotal(ProgramWriter &writer, Variable x, StringRef element) {
  if (x.type.element != element)
    x = writer.emit("nn.cast %", x, x.type.withElement(element));
  // A plain sum would hide a wrong order, and give some ops a zero gradient.
  x = writer.emit("nn.mul %, %", {x, writer.addArgument(x.type)}, x.type);
  if (x.type.rank() == 0)
    return x;
  return writer.emit(formatv("nn.reduce {0} % dims [{1}]",
                             writer.dice.pick({"sum", "mean"}),
                             joinNumbers(to_vector(seq(x.type.rank())))),
                     x, {{}, element});
}

} // namespace shardwright::check
