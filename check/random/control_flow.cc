#include "shardwright/check/random/generators.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace shardwright::check {
namespace {

SmallVector<TensorType> typesOf(ArrayRef<Variable> variables) {
  return map_to_vector(variables, [](const Variable &x) { return x.type; });
}

Variables pickCarried(ProgramWriter &w) {
  Variables carried = {w.pick(Kinds::Floats)};
  if (w.dice.chance(0.3))
    carried.push_back(w.pick(Kinds::Numbers));
  return carried;
}

/// Some ops, and then values of the types of `carried` that depend on them.
Variables writeBody(ProgramWriter &w, ArrayRef<Variable> carried) {
  writeOps(w, 3);
  Variables results;
  for (const Variable &x : carried) {
    Variable latest = w.pick(Kinds::All);
    if (latest.type != x.type)
      latest = writeTotal(w, latest, w.module.floatType);
    if (latest.type.element != x.type.element)
      latest =
          w.emit("nn.cast %", latest, latest.type.withElement(x.type.element));
    results.push_back(latest.type == x.type && w.dice.chance(0.5)
                          ? latest
                          : w.emit("nn.add %, %", {x, latest}, x.type));
  }
  return results;
}

void writeBranch(ProgramWriter &w) {
  Variables carried = pickCarried(w);
  TensorType scalar{{}, "f32"};
  bool isDrawn = w.dice.chance(0.5);
  Variable level = isDrawn ? w.emit("nn.uniform", {}, scalar)
                           : writeTotal(w, w.pick(Kinds::All), "f32");
  Variable taken = w.emit("nn.compare ge %, %",
                          {level, w.constant(scalar, 0.3)}, {{}, "i1"});
  std::string condition =
      w.defineScalar("tensor.extract " + taken.name + "[] : tensor<i1>");
  std::string first = w.region({}, [&] { return writeBody(w, carried); });
  std::string second = w.region(
      {}, [&] { return w.dice.chance(0.5) ? carried : writeBody(w, carried); });
  w.define(formatv("scf.if {0} -> ({1}) {2} else {3}", condition,
                   joinTypes(carried), first, second),
           typesOf(carried));
}

void writeLoop(ProgramWriter &w) {
  Variables carried = pickCarried(w);
  std::vector<std::string> bindings;
  for (Variable &x : carried) {
    std::string initial = std::exchange(x.name, w.freshName());
    bindings.push_back(x.name + " = " + initial);
  }
  auto index = [&](int64_t value) {
    return w.defineScalar(formatv("arith.constant {0} : index", value));
  };
  std::string begin = index(0);
  std::string end = index(w.dice.pick({0, 1, 2, 2, 3, 3}));
  std::string step = index(1);
  std::string body = w.region(carried, [&] { return writeBody(w, carried); });
  std::string loop =
      formatv("scf.for {0} = {1} to {2} step {3} iter_args({4}) -> ({5}) {6}",
              w.freshName(), begin, end, step, join(bindings, ", "),
              joinTypes(carried), body);
  if (!w.module.trains) {
    w.define(loop, typesOf(carried));
    return;
  }
  // A loop has no gradient.
  std::string results = w.freshName();
  w.body += formatv("{0}:{1} = {2}\n", results, carried.size(), loop);
  for (auto [index, x] : enumerate(carried))
    w.emit("nn.detach %", Variable{formatv("{0}#{1}", results, index), x.type},
           x.type);
}

/// A new function, called once or twice: its two uses may want two shardings.
void writeCalls(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats);
  ProgramWriter callee(w.module, w.depth + 1);
  Variables results = writeBody(callee, callee.addArgument(x.type));
  auto parameters = map_range(callee.arguments, [](const Variable &argument) {
    return argument.name + ": " + argument.type.str();
  });
  std::string name = formatv("@f{0}", w.module.callees.size());
  w.module.callees.push_back(formatv(
      "func.func private {0}({1}) -> {2} {{\n{3}return {4} : {2}\n}\n", name,
      join(parameters, ", "), x.type.str(), callee.body, joinNames(results)));

  for (int64_t calls = w.dice.between(1, 2); calls > 0; --calls) {
    Variables operands = {x};
    for (const Variable &argument : drop_begin(callee.arguments))
      operands.push_back(w.obtain(argument.type));
    x = w.define(formatv("func.call {0}({1}) : ({2}) -> {3}", name,
                         joinNames(operands), joinTypes(operands),
                         x.type.str()),
                 x.type)
            .front();
  }
}

/// A value whose gradient is a function of the incoming one and of its input.
void writeOwnGradient(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats);
  Variable y = w.emit("nn.tanh %", x, x.type);
  w.define(formatv("nn.with_gradient ({0}) of ({1}) : ({2}, {2}) -> {2} {{\n"
                   "^bb0({3}: {2}):\n"
                   "{4} = nn.mul {3}, {0} : ({2}, {2}) -> {2}\n"
                   "{5} = nn.sin {4} : ({2}) -> {2}\n"
                   "nn.yield {5} : {2}\n}",
                   y.name, x.name, x.type.str(), w.freshName(), w.freshName(),
                   w.freshName()),
           x.type);
}

} // namespace

void writeControlFlow(ProgramWriter &writer) {
  if (writer.module.trains && writer.dice.chance(0.2))
    return writeOwnGradient(writer);
  writer.dice.pick({writeBranch, writeLoop, writeCalls})(writer);
}

} // namespace shardwright::check
