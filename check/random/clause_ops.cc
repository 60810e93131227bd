// Ops whose rules have the clauses that no built-in op has.

#include "shardwright/check/random/generators.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace shardwright::check {
namespace {

/// Writes a `nn.custom`, whose body sees only its own arguments.
class CustomWriter {
public:
  CustomWriter(ProgramWriter &w, ArrayRef<Variable> operands)
      : w(w), operands(operands) {
    for (const Variable &operand : operands)
      arguments.push_back({w.freshName(), operand.type});
  }

  /// `text` is all that precedes the op's functional type.
  Variable add(const Twine &text, ArrayRef<Variable> inputs,
               const TensorType &type) {
    Variable result{w.freshName(), type};
    body += formatv("{0} = {1} : ({2}) -> {3}\n", result.name, text,
                    joinTypes(inputs), type.str());
    return result;
  }

  Variable apply(StringRef op, ArrayRef<Variable> inputs) {
    return add(op + " " + joinNames(inputs), inputs, inputs.front().type);
  }

  Variable sum(const Variable &x, int64_t dim) {
    return add(formatv("nn.reduce sum {0} dims [{1}]", x.name, dim), x,
               x.type.without(dim));
  }

  void finish(StringRef name, const Twine &rule, ArrayRef<Variable> results) {
    auto parameters = map_to_vector(arguments, [](const Variable &x) {
      return x.name + ": " + x.type.str();
    });
    w.define(formatv("nn.custom \"random.{0}\"({1}) rule \"{2}\" : ({3}) -> "
                     "({4}) {{\n^bb0({5}):\n{6}nn.yield {7} : {4}\n}",
                     name, joinNames(operands), rule, joinTypes(operands),
                     joinTypes(results), join(parameters, ", "), body,
                     joinNames(results)),
             map_to_vector(results, [](const Variable &x) { return x.type; }));
  }

  Variables arguments;
  std::string body;

private:
  ProgramWriter &w;
  Variables operands;
};

/// The factors of a tensor of `rank`, with `name` for dimension `dim`.
std::string nameDims(int64_t rank, int64_t dim, StringRef name) {
  std::string names;
  for (int64_t each : seq(rank))
    names += each == dim ? " " + name.str() : " d" + std::to_string(each);
  return names;
}

void writeSumOnto(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  int64_t rank = x.type.rank(), dim = w.dice.below(rank);
  CustomWriter op(w, {x, w.obtain(x.type.without(dim))});
  Variable start = op.apply("nn.tanh", op.arguments[1]);
  op.finish("sum_onto",
            formatv("x({0}), start({1}) -> y({1}) reduce sum k; once start",
                    nameDims(rank, dim, "k"), nameDims(rank, dim, "")),
            op.apply("nn.add", {op.sum(op.arguments[0], dim), start}));
}

void writeNegateAll(ProgramWriter &w) {
  Variables operands, results;
  for (int64_t count = w.dice.between(1, 3); count > 0; --count)
    operands.push_back(w.pick(Kinds::Numbers));
  CustomWriter op(w, operands);
  for (const Variable &x : op.arguments)
    results.push_back(op.apply("nn.neg", x));
  op.finish("negate_all", "x(...)* -> y(...)* each ...; keeps sum: x -> y",
            results);
}

/// The largest magnitude, which is no maximum of partial values.
void writePeak(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  int64_t rank = x.type.rank(), dim = w.dice.below(rank);
  CustomWriter op(w, x);
  Variable size = op.apply("nn.abs", op.arguments[0]);
  op.finish("peak",
            formatv("x({0}) -> y({1}) merge k", nameDims(rank, dim, "k"),
                    nameDims(rank, dim, "")),
            op.add(formatv("nn.reduce max {0} dims [{1}]", size.name, dim),
                   size, x.type.without(dim)));
}

void writeRamp(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Numbers, 1);
  CustomWriter op(w, {});
  Variable ramp{w.freshName(), x.type};
  op.body = formatv("{0} = nn.iota dim {1} : {2}\n", ramp.name,
                    w.dice.below(x.type.rank()), x.type.str());
  op.finish("ramp", "-> y(...) pure", ramp);
}

/// A built-in op that has a stricter rule of its own.
void writeOpWithRule(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  w.emit(formatv("nn.cumsum % dim {0} {{spmd.rule = \"x(a... k b...) -> "
                 "y(a... k b...) length a... = dim; whole k\"}",
                 w.dice.below(x.type.rank())),
         x, x.type);
}

} // namespace

void writeClauseOp(ProgramWriter &writer) {
  writer.dice.pick({writeSumOnto, writeSumOnto, writeNegateAll, writePeak,
                    writePeak, writeRamp, writeOpWithRule})(writer);
}

} // namespace shardwright::check
