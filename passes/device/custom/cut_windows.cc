#include "shardwright/passes/device/custom/cut_windows.h"

#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/position.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

#include <map>

using namespace mlir;
using namespace shardwright::spmd;

namespace shardwright::nn {
namespace {

/// `length` elements from `scale * offset + start` on, where the offset is that
/// of the device's shard. Those that lie outside their tensor may be anything.
struct Range {
  int64_t scale = 1, start = 0, length = 0;

  auto operator<=>(const Range &) const = default;
};

class Cutter {
public:
  Cutter(CustomOp op, RuleCache &rules)
      : body(*op.getBody()), builder(OpBuilder::atBlockBegin(&body)),
        g(builder, op.getLoc()), rules(rules) {}

  void run(const OpRule &rule, unsigned factor, const Mesh &mesh,
           ArrayRef<Axis> axes) {
    int64_t size = rule.factors[factor].size, count = getChunkSize(size, axes);
    offset = buildShardOffset(builder, g.loc, mesh, size, axes);
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      const auto *found = llvm::find(tensor.dims, DimFactors{factor});
      if (found == tensor.dims.end())
        continue;
      auto dim = static_cast<unsigned>(found - tensor.dims.begin());
      if (index < rule.numOperands) {
        const Window *window = tensor.findWindow(dim);
        shrink(body.getArgument(index), window ? *window : Window{dim}, count);
        continue;
      }
      builder.setInsertionPoint(&body.back());
      OpOperand &result = body.back().getOpOperand(index - rule.numOperands);
      result.set(cut(result.get(), dim, {1, 0, count}));
    }
    for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(body)))
      if (isOpTriviallyDead(&inner))
        inner.erase();
  }

private:
  /// An operand, of which the body has only what `window` covers.
  struct Source {
    Value covered;
    Window window;
    int64_t size = 0;
  };

  void shrink(BlockArgument argument, const Window &window, int64_t count) {
    RankedTensorType type = getTensorType(argument);
    Source source{argument, window, type.getDimSize(window.dim)};
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(resizeDim(type, window.dim, window.getLength(count)));
    Value whole = lookUp(source, {0, 0, source.size});
    for (OpOperand *use : uses)
      use->set(whole);
    sources[whole] = source;
  }

  Value buildBegin(const Range &range) {
    auto index = [&](int64_t value) -> Value {
      return g.create<arith::ConstantIndexOp>(value);
    };
    return g.make<arith::AddIOp>(
        g.make<arith::MulIOp>(offset, index(range.scale)), index(range.start));
  }

  /// The indices of the range, in a shape that broadcasts along `dim` of `x`.
  Value buildIndices(Value x, int64_t dim, const Range &range) {
    Shape shape(getRank(x) - dim, 1);
    shape[0] = range.length;
    return g.iota(shape, 0, buildBegin(range));
  }

  Value gather(Value x, int64_t dim, Value indices) {
    Shape shape(getShape(x));
    shape[dim] = getShape(indices)[0];
    return g.create<GatherOp>(x, g.make<BroadcastOp>(indices, shape), dim);
  }

  Value lookUp(const Source &source, const Range &range) {
    const Window &window = source.window;
    Value indices = buildIndices(source.covered, window.dim,
                                 {range.scale - window.stride,
                                  range.start - window.start, range.length});
    if (window.cyclic)
      indices = g.make<RemOp>(indices, g.integer(source.size));
    return gather(source.covered, window.dim, indices);
  }

  Value read(const Source &source, const Range &range) {
    const Window &window = source.window;
    int64_t start = range.start - window.start;
    if (window.cyclic)
      start = llvm::mod(start, source.size);
    if (range.scale != window.stride || start < 0 ||
        start + range.length > getShape(source.covered)[window.dim])
      return lookUp(source, range);
    return g.slice(source.covered, window.dim, start, start + range.length);
  }

  Value cut(Value value, unsigned dim, const Range &range) {
    Value &part = parts[{value.getAsOpaquePointer(), dim, range}];
    if (part)
      return part;
    if (auto source = sources.find(value);
        source != sources.end() && source->second.window.dim == dim)
      return part = read(source->second, range);
    if (auto result = dyn_cast<OpResult>(value))
      part = passOn(result, dim, range);
    if (!part)
      part = gather(value, dim, buildIndices(value, dim, range));
    return part;
  }

  /// Computes just that range of `result`; null if its op cannot.
  Value passOn(OpResult result, unsigned dim, const Range &range) {
    Operation *op = result.getOwner();
    if (auto iota = dyn_cast<IotaOp>(op); iota && iota.getDim() == dim) {
      Value begin = buildBegin(range);
      if (iota.getOffset())
        begin = g.make<arith::AddIOp>(begin, iota.getOffset());
      return g.create<IotaOp>(
          resizeDim(getTensorType(result), dim, range.length), dim, begin);
    }
    const OpRule *rule = rules.lookup(op).value_or(nullptr);
    // These need their position only along the dimension that they index.
    if (!rule || (rule->positional && !isa<IotaOp, GatherOp, EmbeddingOp>(op)))
      return {};
    const DimFactors &own = rule->results()[result.getResultNumber()].dims[dim];
    if (own.size() != 1 || rule->factors[own[0]].kind != FactorKind::Parallel ||
        rule->factors[own[0]].scan != Scan::None)
      return {};
    if (rule->hasWindow(own[0]))
      return rule->copies ? copy(op, *rule, dim, range) : Value();
    Operation *part = cloneFor(op, *rule, own[0], range);
    return part ? part->getResult(result.getResultNumber()) : Value();
  }

  /// The op on a range of `factor`; null unless that leads all its dimensions.
  Operation *cloneFor(Operation *op, const OpRule &rule, unsigned factor,
                      const Range &range) {
    SmallVector<Value> operands(op->getOperands());
    SmallVector<Type> types(op->getResultTypes());
    for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
      for (auto [dim, factors] : llvm::enumerate(tensor.dims)) {
        if (!llvm::is_contained(factors, factor))
          continue;
        if (factors.front() != factor)
          return nullptr;
        int64_t minor = tensor.type.getDimSize(dim) / rule.factors[factor].size;
        Range wide{range.scale * minor, range.start * minor,
                   range.length * minor};
        if (index < rule.numOperands)
          operands[index] = cut(operands[index], dim, wide);
        else
          types[index - rule.numOperands] =
              resizeDim(tensor.type, static_cast<int64_t>(dim), wide.length);
      }
    }
    return clone(builder, op, types, operands);
  }

  /// A slice, a pad or a concatenation along `dim`.
  Value copy(Operation *op, const OpRule &rule, unsigned dim,
             const Range &range) {
    int64_t count = rule.results().front().type.getDimSize(dim);
    Value result;
    for (unsigned operand : llvm::reverse(llvm::seq(rule.numOperands))) {
      const TensorFactors &tensor = rule.tensors[operand];
      const Window &window = *tensor.findWindow(dim);
      int64_t size = tensor.type.getDimSize(dim);
      Range covered{range.scale * window.stride,
                    range.start * window.stride + window.start,
                    window.getLength(range.length)};
      auto pick = [&](Value x, int64_t along) {
        return g.make<SliceOp>(x, along, 0, covered.length, window.stride);
      };
      Value part = pick(cut(op->getOperand(operand), dim, covered), dim);
      if (window.start >= 0 && window.start + window.getLength(count) <= size) {
        result = part;
        continue;
      }
      Value indices = pick(buildIndices(part, dim, covered), 0);
      Value inside =
          g.make<AndOp>(g.compare(Comparison::Ge, indices, 0.0),
                        g.compare(Comparison::Lt, indices, g.integer(size)));
      if (!result)
        result = g.create<ConstantOp>(part.getType(), window.fill);
      result = g.select(inside, part, result);
    }
    return result;
  }

  Block &body;
  OpBuilder builder;
  GraphBuilder g;
  RuleCache &rules;
  Value offset;
  /// By the whole tensor that stands for each in the body.
  DenseMap<Value, Source> sources;
  std::map<std::tuple<void *, unsigned, Range>, Value> parts;
};

} // namespace

void cutWindows(CustomOp op, const OpRule &rule, unsigned factor,
                const Mesh &mesh, ArrayRef<Axis> axes, RuleCache &rules) {
  Cutter(op, rules).run(rule, factor, mesh, axes);
}

} // namespace shardwright::nn
