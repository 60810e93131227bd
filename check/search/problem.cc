#include "shardwright/check/search/problem.h"

#include "shardwright/check/random/generators.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace shardwright::check {
namespace {

/// A program with more plans than this, on one axis or on two, is drawn again.
constexpr std::array kMaxPlans{250.0, 900.0};
constexpr std::array kAxes{"x", "y"};

/// The axes of each dimension, major first.
using Sharding = std::vector<std::vector<std::string>>;

std::vector<Sharding> listShardings(int64_t rank, size_t axes) {
  std::vector<Sharding> all{Sharding(rank)};
  for (const char *axis : ArrayRef(kAxes).take_front(axes))
    for (const Sharding &without : std::vector(all))
      for (auto [dim, present] : enumerate(without))
        for (int64_t place : seq_inclusive<int64_t>(0, std::ssize(present))) {
          std::vector<std::string> &split = all.emplace_back(without)[dim];
          split.emplace(split.begin() + place, axis);
        }
  return all;
}

json::Object describe(const Problem::Mesh &mesh) {
  json::Object axes;
  for (auto [axis, size] : zip(kAxes, mesh))
    axes[axis] = size;
  return axes;
}

/// The plans on `mesh` that annotate nothing. Gathering weights again, like
/// recomputation and microbatches, only saves memory, and is not among them.
std::vector<json::Object> listKeys(const json::Object &step,
                                   const Problem::Mesh &mesh) {
  json::Object plain = step;
  plain["auto"] = false;
  plain["mesh"] = describe(mesh);
  std::vector<json::Object> plans{plain};
  std::vector<json::Array> axisSets{json::Array{kAxes[0]}};
  if (mesh.size() > 1)
    append_values(axisSets, json::Array{kAxes[1]}, json::Array(kAxes));
  for (const json::Array &axes : axisSets) {
    if (step.get("grad") || step.get("optimizer")) {
      plans.emplace_back(plain)["fsdp"] = json::Array(axes);
      plans.back()["regather"] = false;
    }
    if (step.get("optimizer"))
      plans.emplace_back(plain)["shard_optimizer"] = json::Array(axes);
  }
  return plans;
}

double countPlans(const Problem &problem) {
  double total = 0;
  for (const Problem::Mesh &mesh : problem.meshes) {
    auto count = static_cast<double>(listKeys(problem.step, mesh).size());
    for (const Problem::Argument &argument : problem.arguments)
      count *=
          static_cast<double>(listShardings(argument.rank, mesh.size()).size());
    total += count;
  }
  return total;
}

int64_t pickWidth(Dice &dice) { return dice.pick({4, 6, 8, 8, 12, 16, 24}); }

/// Multiplies a recent value by a weight, which may have been used before.
void writeLayer(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 2);
  int64_t last = x.type.rank() - 1;
  for (const Variable &weight : drop_begin(w.arguments))
    if (weight.type.rank() == 2 && weight.type.element == x.type.element &&
        weight.type.shape[1] == x.type.shape[last] && w.dice.chance(0.7)) {
      Shape turned{weight.type.shape[1], weight.type.shape[0]};
      Variable tied =
          w.emit("nn.transpose % [1, 0]", weight, {turned, x.type.element});
      w.emit("nn.matmul %, %", {x, tied}, x.type.withSize(last, turned[1]));
      return;
    }
  int64_t width = pickWidth(w.dice);
  Variable weight =
      w.addArgument({{x.type.shape[last], width}, x.type.element});
  w.emit("nn.matmul %, %", {x, weight}, x.type.withSize(last, width));
}

Variable writeMeanSquares(ProgramWriter &w, ArrayRef<Variable> values) {
  std::optional<Variable> loss;
  for (Variable x : values) {
    if (x.type.element != "f32")
      x = w.emit("nn.cast %", x, x.type.withElement("f32"));
    x = w.emit("nn.mul %, %", {x, x}, x.type);
    if (x.type.rank() > 0)
      x = w.emit(formatv("nn.reduce mean % dims [{0}]",
                         joinNumbers(to_vector(seq(x.type.rank())))),
                 x, {{}, "f32"});
    loss = loss ? w.emit("nn.add %, %", {*loss, x}, x.type) : x;
  }
  return *loss;
}

/// The first argument is an input, and all other floats are parameters.
void writeProgram(Dice &dice, bool trains, Problem &problem) {
  RandomModule module{.dice = dice,
                      .mesh = RandomMesh(dice, 1),
                      .floatType = "f32",
                      .trains = trains,
                      .constrains = false};
  ProgramWriter w(module);
  w.addArgument({dice.chance(0.3) ? Shape{dice.between(1, 4),
                                          dice.between(2, 6), pickWidth(dice)}
                                  : Shape{pickWidth(dice), pickWidth(dice)},
                 "f32"});
  for (int64_t layers = dice.pick({1, 2, 2, 3}); layers > 0; --layers) {
    writeLayer(w);
    writeOps(w, 2);
  }
  Variables results = w.unused();
  if (results.empty())
    results.push_back(w.pick(Kinds::Floats));
  if (trains)
    results = {writeMeanSquares(w, results)};

  problem.arguments.clear();
  std::vector<std::string> declarations;
  for (const Variable &x : w.arguments) {
    bool isParameter = x.type.is(Kinds::Floats) && !declarations.empty();
    problem.arguments.push_back({x.name.substr(1), x.type.rank()});
    declarations.push_back(formatv(
        "{0}: {1} {{spmd.name = \"{2}\"{3}}", x.name, x.type.str(),
        x.name.substr(1), isParameter ? ", spmd.role = \"parameter\"" : ""));
  }
  problem.model =
      formatv("{0}func.func @main({1}) -> ({2}) {{\n{3}return {4} : {2}\n}\n",
              join(module.callees, ""), join(declarations, ",\n"),
              joinTypes(results), w.body, joinNames(results));
}

json::Object pickHardware(Dice &dice) {
  double bandwidth = dice.pick({0.5e9, 1e9, 2e9, 4e9});
  auto link = [](double rate, double latency) {
    return json::Object{{"bandwidth", rate}, {"latency", latency}};
  };
  return json::Object{
      {"flops", json::Object{{"f32", dice.pick({0.25e9, 1e9})}}},
      {"memory_bandwidth", 8e9},
      {"launch", 1e-8},
      {"overlap", dice.chance(0.5)},
      {"node_size", dice.pick({2, 4, 16})},
      {"within_node", link(bandwidth, 2e-8)},
      {"across_nodes", link(bandwidth / 4, 1e-7)}};
}

std::vector<Problem::Mesh> pickMeshes(Dice &dice) {
  if (dice.chance(0.6))
    return {{dice.pick({2, 2, 3, 4, 4, 8})}};
  if (dice.chance(0.3))
    return {{4}, {2, 2}};
  return {{dice.pick({2, 2, 3, 4}), dice.pick({2, 2, 4})}};
}

} // namespace

json::Object Problem::getOpenPlan() const {
  json::Object plan = step;
  if (meshes.size() > 1) {
    plan["devices"] = meshes.front().front();
  } else {
    plan["mesh"] = describe(meshes.front());
    plan["auto"] = true;
  }
  return plan;
}

std::vector<json::Object> Problem::listPlans() const {
  std::vector<json::Object> all;
  for (const Mesh &mesh : meshes) {
    std::vector<json::Object> annotations(1);
    for (const Argument &argument : arguments)
      for (const json::Object &others : std::exchange(annotations, {}))
        for (const Sharding &dims : listShardings(argument.rank, mesh.size()))
          annotations.emplace_back(others)[argument.name] = dims;
    for (const json::Object &keys : listKeys(step, mesh))
      for (const json::Object &shard : annotations)
        all.emplace_back(keys)["shard"] = json::Object(shard);
  }
  return all;
}

Problem generateProblem(uint64_t seed) {
  Dice dice(seed);
  Problem problem{.meshes = pickMeshes(dice),
                  .isShortOfMemory = dice.chance(0.2)};
  problem.step["hardware"] = pickHardware(dice);
  bool trains = dice.chance(0.5);
  if (trains && dice.chance(0.5))
    problem.step["grad"] = true;
  else if (trains)
    problem.step["optimizer"] =
        json::Object{{"kind", "adamw"}, {"lr", 0.125}, {"eps", 0.125}};
  // A few generators write ops that name the mesh.
  do
    writeProgram(dice, trains, problem);
  while (StringRef(problem.model).contains("@mesh") ||
         countPlans(problem) > kMaxPlans[problem.meshes.back().size() - 1]);
  return problem;
}

} // namespace shardwright::check
