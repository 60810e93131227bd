// Ops whose shards need their neighbours, beyond a lone slice, pad or
// concatenation.

#include "shardwright/check/random/generators.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace shardwright::check {
namespace {

Variable slice(ProgramWriter &w, const Variable &x, int64_t dim, int64_t start,
               int64_t stop) {
  return w.emit(formatv("nn.slice % dim {0} from {1} to {2}", dim, start, stop),
                x, x.type.withSize(dim, stop - start));
}

void writeRoll(ProgramWriter &w) {
  Variable x = w.pick(Kinds::All, 1);
  int64_t dim = w.dice.below(x.type.rank()), size = x.type.shape[dim];
  if (size == 1)
    return writeLayoutOp(w);
  int64_t cut = w.dice.between(1, size - 1);
  w.emit(formatv("nn.concat %, % dim {0}", dim),
         {slice(w, x, dim, cut, size), slice(w, x, dim, 0, cut)}, x.type);
}

/// A pad and a slice, in either order, as labels are shifted.
void writeShiftedCopy(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Numbers, 1);
  int64_t dim = w.dice.below(x.type.rank());
  for (int64_t step : seq(w.dice.between(2, 3))) {
    int64_t size = x.type.shape[dim];
    int64_t low = w.dice.below(3), high = w.dice.below(3);
    if (step > 0 ? w.dice.chance(0.6) : w.dice.chance(0.4)) {
      low = std::min(low, size - 1);
      x = slice(w, x, dim, low, std::max(size - high, low + 1));
      continue;
    }
    x = w.emit(
        formatv("nn.pad % dim {0} low {1} high {2} {{value = {3}{4} : {5}}",
                dim, low, high, w.dice.pick({0, 0, 2}),
                x.type.is(Kinds::Floats) ? ".0" : "", x.type.element),
        x, x.type.withSize(dim, size + low + high));
  }
}

/// A custom op that is a convolution along one dimension, with a stride, a
/// dilation and padding.
void writeConvolution(ProgramWriter &w) {
  Variable x = w.pick(Kinds::Floats, 1);
  int64_t dim = w.dice.below(x.type.rank());
  int64_t taps = w.dice.between(1, 3), stride = w.dice.pick({1, 1, 2, 3});
  int64_t dilation = w.dice.between(1, 2), span = (taps - 1) * dilation + 1;
  int64_t low = w.dice.below(3);
  int64_t high = std::max(w.dice.below(3), span - low - x.type.shape[dim]);
  TensorType padded = x.type.withSize(dim, x.type.shape[dim] + low + high);
  int64_t count = (padded.shape[dim] - span) / stride + 1;
  TensorType type = x.type.withSize(dim, count);
  Variable weights = w.obtain({{taps}, x.type.element});

  // The prefix keeps these names apart from those of enclosing regions.
  std::string own = w.freshName() + "_";
  std::string body = formatv("^bb0({0}x: {1}, {0}w: {2}):\n"
                             "{0}p = nn.pad {0}x dim {3} low {4} high {5} "
                             "{{value = 0.5 : {6}} : ({1}) -> {7}\n"
                             "{0}y0 = nn.constant dense<0.0> : {8}\n",
                             own, x.type.str(), weights.type.str(), dim, low,
                             high, x.type.element, padded.str(), type.str());
  for (int64_t tap : seq(taps))
    body += formatv(
        "{0}x{1} = nn.slice {0}p dim {3} from {4} to {5} step {6} : ({7}) -> "
        "{8}\n"
        "{0}w{1} = nn.slice {0}w dim 0 from {1} to {2} : ({9}) -> {10}\n"
        "{0}t{1} = nn.mul {0}x{1}, {0}w{1} : ({8}, {10}) -> {8}\n"
        "{0}y{2} = nn.add {0}y{1}, {0}t{1} : ({8}, {8}) -> {8}\n",
        own, tap, tap + 1, dim, tap * dilation,
        tap * dilation + (count - 1) * stride + 1, stride, padded.str(),
        type.str(), weights.type.str(), weights.type.withSize(0, 1).str());

  std::string before, after;
  for (int64_t other : seq(x.type.rank()))
    if (other != dim)
      (other < dim ? before : after) += formatv(" d{0} ", other);
  w.define(
      formatv("nn.custom \"random.convolution\"({0}, {1}) rule \"x({2}[{3} "
              "* s + {4} * k - {5}]{6}), w(k) -> y({2}s{6}) fill x = 0.5\" "
              ": ({7}, {8}) -> {9} {{\n{10}nn.yield {11}y{12} : {9}\n}",
              x.name, weights.name, before, stride, dilation, low, after,
              x.type.str(), weights.type.str(), type.str(), body, own, taps),
      type);
}

/// A shift, or a permute of some pairs, in per-device code.
void writeManualExchange(ProgramWriter &w) {
  Variable x = w.pick(Kinds::All, 1);
  std::string axis = w.module.mesh.pickAxis();
  int64_t devices = w.module.mesh.getSize(axis);
  int64_t dim = w.dice.below(x.type.rank());
  std::vector<std::string> dims(x.type.rank(), "{}");
  dims[dim] = "{\"" + axis + "\"}";

  std::string own = w.freshName() + "_";
  std::string exchange = formatv("shift {0} {1}x by {2}{3}", dims[dim], own,
                                 w.dice.between(-devices, devices),
                                 w.dice.chance(0.5) ? " cyclic" : "");
  if (w.dice.chance(0.4)) {
    Shape sources = to_vector(seq(devices)), targets = sources;
    w.dice.shuffle(sources);
    w.dice.shuffle(targets);
    sources.truncate(w.dice.between(1, devices));
    targets.truncate(sources.size());
    exchange = formatv("permute_pairs {0} {1}x from [{2}] to [{3}]", dims[dim],
                       own, joinNumbers(sources), joinNumbers(targets));
  }
  w.define(
      formatv(
          "spmd.manual {0} on @mesh ({1}) ins [#spmd.sharding<@mesh, [{2}]>] "
          "outs [#spmd.sharding<@mesh, [{2}]>] : ({3}) -> {3} {{\n"
          "^bb0({4}x: {5}):\n{4}y = spmd.{6} on @mesh : {5}\n"
          "spmd.yield {4}y : {5}\n}",
          dims[dim], x.name, join(dims, ", "), x.type.str(), own,
          x.type.withSize(dim, divideCeilSigned(x.type.shape[dim], devices))
              .str(),
          exchange),
      x.type);
}

} // namespace

void writeNeighbourOp(ProgramWriter &writer) {
  writer.dice.pick({writeRoll, writeShiftedCopy, writeConvolution,
                    writeManualExchange})(writer);
}

} // namespace shardwright::check
