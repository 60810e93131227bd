#include "shardwright/passes/train/optimizer_builder.h"

#include "shardwright/dialects/nn/optimizer_ops.h"

using namespace mlir;

namespace shardwright {
using namespace nn;

/// `1 - beta^t`, as `2 h / (1 + h)` with `h = tanh(-t log(beta) / 2)`. The
/// plain difference would keep only four digits of `1 - 0.999` in f32.
static Value buildBiasCorrection(GraphBuilder &g, Value beta, Value t) {
  Value h = g.make<TanhOp>(g.mul(g.make<LogOp>(beta), g.mul(t, -0.5)));
  return g.div(g.mul(h, 2.0), g.add(h, 1.0));
}

OptimizerBuilder::OptimizerBuilder(GraphBuilder &g, ProgramEditor &program,
                                   const Optimizer &optimizer)
    : program(program), optimizer(optimizer),
      step(program.addState("optimizer.step", g.builder.getI64IntegerAttr(0))) {
  for (size_t index = 0; index < optimizer.groups.size(); ++index)
    groups.push_back(buildGroup(g, index));
}

OptimizerBuilder::Group OptimizerBuilder::buildGroup(GraphBuilder &g,
                                                     size_t index) {
  const ParameterGroup &group = optimizer.groups[index];
  auto addSetting = [&](StringRef name, double value) -> Value {
    return program.addState(
        "optimizer.groups." + Twine(index) + "." + name,
        g.builder.getF32FloatAttr(static_cast<float>(value)));
  };
  Value lr = addSetting("lr", group.lr);
  Value weightDecay = addSetting("weight_decay", group.weightDecay);

  if (optimizer.kind == OptimizerKind::AdamW) {
    Value beta1 = addSetting("beta1", group.beta1);
    Value beta2 = addSetting("beta2", group.beta2);
    Value t = g.toF32(g.add(step, 1.0));
    return {lr,
            {g.sub(1.0, g.mul(lr, weightDecay)), beta1, beta2,
             g.div(lr, buildBiasCorrection(g, beta1, t)),
             g.make<RsqrtOp>(buildBiasCorrection(g, beta2, t)),
             addSetting("eps", group.eps)}};
  }
  if (group.momentum == 0)
    return {lr, {lr, weightDecay}};
  Value momentum = addSetting("momentum", group.momentum);
  // The first gradient enters the empty buffer whole.
  Value dampening = g.select(g.compare(Comparison::Eq, step, 0.0), 0.0,
                             addSetting("dampening", group.dampening));
  return {lr, {lr, weightDecay, momentum, dampening}};
}

void OptimizerBuilder::update(GraphBuilder &g, size_t group,
                              BlockArgument parameter, StringRef name,
                              Value grad, Value enabled, Value scale) {
  SmallVector<BlockArgument> updated = {parameter};
  auto build = [&]<typename OpT>(std::initializer_list<StringRef> moments) {
    for (StringRef moment : moments)
      updated.push_back(
          program.addStateLike("optimizer." + moment + "." + name, parameter));
    SmallVector<Value> operands = {grad};
    llvm::append_range(operands, updated);
    operands.append({enabled, scale});
    operands.append(groups[group].settings);
    auto op = g.create<OpT>(TypeRange(ValueRange(ArrayRef(updated))), operands);
    for (auto [argument, value] : llvm::zip_equal(updated, op->getResults()))
      program.addUpdate(argument, value);
    return op;
  };

  const ParameterGroup &settings = optimizer.groups[group];
  if (optimizer.kind == OptimizerKind::AdamW)
    build.operator()<AdamWUpdateOp>({"exp_avg", "exp_avg_sq"});
  else if (settings.momentum == 0)
    build.operator()<SgdUpdateOp>({});
  else
    build.operator()<MomentumUpdateOp>({"momentum_buffer"})
        .setNesterov(settings.nesterov);
}

void OptimizerBuilder::finishStep(GraphBuilder &g, Value enabled) {
  program.addUpdate(step, g.select(enabled, g.add(step, 1.0), step));
}

} // namespace shardwright
