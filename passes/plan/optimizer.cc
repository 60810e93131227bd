#include "shardwright/passes/plan/optimizer.h"

#include "shardwright/passes/plan/fields.h"

using namespace mlir;
using namespace shardwright::document;

namespace shardwright {
namespace {

LogicalResult readBetas(const Node &node, ParameterGroup &settings) {
  if (node.kind != Node::Kind::List || node.items.size() != 2)
    return emitError(node.location)
           << "expected two numbers, such as [0.9, 0.999]";
  return success(succeeded(number(settings.beta1, kFraction)(node.items[0])) &&
                 succeeded(number(settings.beta2, kFraction)(node.items[1])));
}

constexpr Interval kSetting = {0, std::numeric_limits<float>::max(),
                               "a number from 0 up that f32 can hold"};

/// Reads a map of an optimizer's settings and of `fields`.
LogicalResult readSettings(const Node &node, OptimizerKind kind,
                           ParameterGroup &settings,
                           std::vector<Field> fields) {
  fields.push_back({"lr", number(settings.lr, kSetting)});
  fields.push_back({"weight_decay", number(settings.weightDecay, kSetting)});
  if (kind == OptimizerKind::Sgd) {
    fields.push_back({"momentum", number(settings.momentum, kSetting)});
    fields.push_back({"dampening", number(settings.dampening, kSetting)});
    fields.push_back({"nesterov", boolean(settings.nesterov)});
  } else {
    fields.push_back({"betas", into(settings, readBetas)});
    fields.push_back({"eps", number(settings.eps, kSetting)});
  }
  return readFields(node, fields);
}

LogicalResult skip(const Node &) { return success(); }

LogicalResult readText(const Node &node, std::string &text) {
  FailureOr<Word> word = readWord(node, "a string");
  if (succeeded(word))
    text = word->text;
  return word;
}

LogicalResult readScalars(const Node &node, Optimizer &optimizer) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return readEntries(node, "lr: 0.001", [&](Word name, const Node &value) {
    optimizer.scalars.push_back({std::move(name.text)});
    return number(optimizer.scalars.back().initial,
                  {-kLargest, kLargest, "a number that f32 can hold"})(value);
  });
}

LogicalResult readCustomOptimizer(const Node &node, Plan &plan) {
  Optimizer &optimizer = plan.step.optimizer.emplace(OptimizerKind::Custom);
  Reader groups = [&](const Node &listed) {
    for (const Node &item : getItems(listed)) {
      std::string &update = optimizer.groups.emplace_back().update;
      Reader params = words(plan.groupPatterns.emplace_back(), kAPattern);
      if (failed(readFields(item, {{"params", params},
                                   {"update", into(update, readText)}})) ||
          failed(require(item, "params")) || failed(require(item, "update")))
        return failure();
    }
    return success();
  };
  if (failed(readFields(node, {{"kind", skip},
                               {"ir", into(optimizer.ir, readText)},
                               {"scalars", into(optimizer, readScalars)},
                               {"advance", into(optimizer.advance, readText)},
                               {"groups", groups}})) ||
      failed(require(node, "ir")))
    return failure();
  return require(node, "groups");
}

} // namespace

LogicalResult readOptimizer(const Node &node, Plan &plan) {
  if (node.kind != Node::Kind::Map)
    return emitExpected(node, "a map such as {kind: adamw, lr: 0.001}");
  if (failed(require(node, "kind")))
    return failure();
  FailureOr<size_t> choice =
      readChoice(*find(node, "kind"), {"sgd", "adamw", "custom"}, "optimizer");
  if (failed(choice))
    return failure();
  if (*choice == 2)
    return readCustomOptimizer(node, plan);
  OptimizerKind kind = *choice == 0 ? OptimizerKind::Sgd : OptimizerKind::AdamW;
  std::vector<ParameterGroup> &groups =
      plan.step.optimizer.emplace(kind).groups;

  ParameterGroup common;
  if (kind == OptimizerKind::AdamW)
    common.weightDecay = 0.01;
  if (failed(
          readSettings(node, kind, common, {{"kind", skip}, {"groups", skip}})))
    return failure();

  const Node *listed = find(node, "groups");
  if (!listed) {
    groups.push_back(common);
    return success();
  }
  for (const Node &item : getItems(*listed)) {
    Field params = {"params",
                    words(plan.groupPatterns.emplace_back(), kAPattern)};
    if (failed(
            readSettings(item, kind, groups.emplace_back(common), {params})) ||
        failed(require(item, "params")))
      return failure();
  }
  if (groups.empty())
    return emitError(listed->location) << "the optimizer needs a group";
  return success();
}

} // namespace shardwright
