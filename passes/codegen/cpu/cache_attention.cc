// An online softmax over blocks of keys. A block's scores are one vector, and a
// key, a value or a query is one vector of the head's width, which LLVM splits
// into registers.

#include "shardwright/passes/codegen/cpu/cache_attention.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "shardwright/passes/codegen/cpu/lanes.h"

using namespace mlir;

namespace shardwright::cpu {
namespace {

using exec::Combiner;
using Values = SmallVector<Value>;

constexpr int64_t kBlock = 16;
constexpr float kNever = -std::numeric_limits<float>::infinity();

class Emitter {
public:
  Emitter(const CacheAttention &problem, Location location)
      : p(problem), b(location, kBlock) {}

  void emit(StringRef symbol, ModuleOp module) {
    Type pointer = LLVM::LLVMPointerType::get(b.getContext());
    Type integer = b.getI64Type();
    b.setInsertionPointToEnd(module.getBody());
    auto function = b.create<func::FuncOp>(
        symbol, b.getFunctionType({pointer, pointer, integer, integer}, {}));
    Block *entry = function.addEntryBlock();
    b.setInsertionPointToStart(entry);
    for (auto [index, view] : llvm::enumerate(p.views))
      pointers[view.name] = b.create<LLVM::LoadOp>(
          pointer,
          b.create<LLVM::GEPOp>(pointer, pointer, entry->getArgument(0),
                                b.getInteger(index)));
    scratch = b.create<LLVM::AllocaOp>(pointer, b.getF32Type(),
                                       b.getInteger(p.rows * kBlock), 64);
    Value length = b.create<arith::MaxSIOp>(
        b.getInteger(0),
        atMost(b.create<LLVM::LoadOp>(integer, pointers["length"]),
               b.getInteger(p.capacity)));
    loop(entry->getArgument(2), entry->getArgument(3), 1, {},
         [&](Value item, ValueRange) {
           emitItem(item, length);
           return Values();
         });
    b.create<func::ReturnOp>();
  }

private:
  /// The coordinates of a query.
  struct Row {
    Value head, query;
  };

  void emitItem(Value item, Value length) {
    auto take = [&](int64_t count) -> Value {
      Value size = b.getInteger(count);
      Value digit = b.createOrFold<arith::RemUIOp>(item, size);
      item = b.createOrFold<arith::DivUIOp>(item, size);
      return digit;
    };
    Value part = take(p.parts), tile = take(p.tiles);
    group = take(p.groups);
    batch = item;
    // Rows past the last one repeat it.
    for (int64_t row = 0; row < p.rows; ++row) {
      item = atMost(b.add(times(tile, p.rows), b.getInteger(row)),
                    b.getInteger(p.served * p.queries - 1));
      Value head = b.add(times(group, p.served), take(p.served));
      rows.push_back({head, item});
      queries.push_back(
          withWidth(p.keyWidth).load(locate(p.q, {batch, head, item})));
    }

    Value share = times(b.create<arith::DivUIOp>(
                            b.add(length, b.getInteger(p.parts * kBlock - 1)),
                            b.getInteger(p.parts * kBlock)),
                        kBlock);
    Value begin = b.create<arith::MulIOp>(part, share);
    Value end = atMost(b.add(begin, share), length);
    // For all rows in turn: their weighted sums, peaks and totals.
    Values state(p.rows, withWidth(p.valueWidth).splat(number(0)));
    state.append(p.rows, number(kNever));
    state.append(p.rows, b.splat(number(0)));
    state = loop(begin, end, kBlock, state, [&](Value first, ValueRange old) {
      Value count =
          atMost(b.create<arith::SubIOp>(end, first), b.getInteger(kBlock));
      return emitBlock(first, count, old);
    });

    for (auto [index, row] : llvm::enumerate(rows)) {
      Address out = locate(p.out, {batch, row.head, row.query, part});
      withWidth(p.valueWidth).store(state[index], out);
      out.stride = 0;
      out.index = b.add(out.index, b.getInteger(p.valueWidth));
      b.store(state[p.rows + index], out);
      out.index = b.add(out.index, b.getInteger(1));
      b.store(b.combineLanes(Combiner::Sum, state[2 * p.rows + index]), out);
    }
  }

  /// Adds `count` keys from `first` on to the state.
  Values emitBlock(Value first, Value count, Values state) {
    Value zero = b.getInteger(0);
    loop(zero, count, 1, {}, [&](Value lane, ValueRange) {
      Value at = b.add(first, lane);
      Value key = withWidth(p.keyWidth).load(locate(p.k, {batch, group, at}));
      withWidth(p.valueWidth).prefetch(locate(p.v, {batch, group, at}), 0);
      for (auto [index, query] : llvm::enumerate(queries))
        b.store(b.combineLanes(Combiner::Sum, multiply(query, key)),
                locateScore(index, lane, 0));
      return Values();
    });

    Value exists = b.create<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                           b.ramp(zero, 1), b.splat(count));
    for (size_t index = 0; index < rows.size(); ++index) {
      Value &weighted = state[index], &peak = state[p.rows + index],
            &total = state[2 * p.rows + index];
      Value scores = loadScores(index, first, exists);
      Value higher =
          b.combine(Combiner::Max, peak, b.combineLanes(Combiner::Max, scores));
      Value shift = b.create<arith::SelectOp>(
          b.create<arith::CmpFOp>(arith::CmpFPredicate::OEQ, higher,
                                  number(kNever)),
          number(0), higher);
      Value weights = expOfDifference(scores, b.splat(shift));
      Value factor = expOfDifference(peak, shift);
      b.store(weights, locateScore(index, zero, 1));
      weighted = multiply(weighted, withWidth(p.valueWidth).splat(factor));
      total = b.create<vector::FMAOp>(total, b.splat(factor), weights);
      peak = higher;
    }

    Values sums = loop(
        zero, count, 1, ArrayRef(state).take_front(p.rows),
        [&](Value lane, Values sums) {
          Value at = b.add(first, lane);
          Value value =
              withWidth(p.valueWidth).load(locate(p.v, {batch, group, at}));
          withWidth(p.keyWidth)
              .prefetch(locate(p.k, {batch, group, at}),
                        kBlock * p.k.strides[2]);
          for (auto [index, sum] : llvm::enumerate(sums)) {
            Value weight = b.load(locateScore(index, lane, 0));
            sum = b.create<vector::FMAOp>(withWidth(p.valueWidth).splat(weight),
                                          value, sum);
          }
          return sums;
        });
    llvm::copy(sums, state.begin());
    return state;
  }

  /// Scaled and masked, and minus infinity in the lanes that have no key.
  Value loadScores(size_t index, Value first, Value exists) {
    Address products = locateScore(index, b.getInteger(0), 1);
    products.mask = exists;
    Value scores = multiply(b.load(products),
                            b.splat(number(static_cast<float>(p.scale))));
    Value visible = exists;
    if (p.mask) {
      Address place =
          locate(*p.mask, {batch, rows[index].head, rows[index].query, first});
      place.stride = p.mask->strides.back();
      place.mask = exists;
      if (Value mask = b.load(place); isa<FloatType>(place.elementType))
        scores = b.create<arith::AddFOp>(scores, mask);
      else
        visible = mask;
    }
    return b.create<arith::SelectOp>(visible, scores, b.splat(number(kNever)));
  }

  Values loop(Value begin, Value end, int64_t step, ValueRange initial,
              function_ref<Values(Value, ValueRange)> body) {
    auto op = b.create<scf::ForOp>(begin, end, b.getInteger(step), initial);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.getBody());
    Values next = body(op.getInductionVar(), op.getRegionIterArgs());
    if (!initial.empty())
      b.create<scf::YieldOp>(next);
    return Values(op.getResults());
  }

  /// Builds at the present place, for vectors of another width.
  LaneBuilder withWidth(int64_t width) {
    LaneBuilder other(b.getLoc(), width);
    other.restoreInsertionPoint(b.saveInsertionPoint());
    return other;
  }

  /// The adjacent elements that start at these leading coordinates.
  Address locate(const exec::View &view, ArrayRef<Value> coordinates) {
    Value index = b.getInteger(0);
    for (auto [coordinate, stride] : llvm::zip(coordinates, view.strides))
      index = b.add(index, times(coordinate, stride));
    return {pointers[view.name], view.type.getElementType(), index, 1, nullptr};
  }

  Address locateScore(size_t row, Value lane, int64_t stride) {
    Value start = b.getInteger(static_cast<int64_t>(row) * kBlock);
    return {scratch, b.getF32Type(), b.add(start, lane), stride, nullptr};
  }

  Value number(float value) { return b.getConstant(b.getF32FloatAttr(value)); }
  Value times(Value x, int64_t factor) {
    return b.createOrFold<arith::MulIOp>(x, b.getInteger(factor));
  }
  Value atMost(Value x, Value limit) {
    return b.create<arith::MinSIOp>(x, limit);
  }
  Value multiply(Value x, Value y) { return b.create<arith::MulFOp>(x, y); }
  Value expOfDifference(Value x, Value y) {
    return b.create<math::ExpOp>(b.create<arith::SubFOp>(x, y));
  }

  const CacheAttention &p;
  LaneBuilder b;
  llvm::StringMap<Value> pointers;
  /// A block's scores for each row, and later their weights.
  Value scratch;
  // Of the work item.
  Value batch, group;
  SmallVector<Row> rows;
  Values queries;
};

} // namespace

void emitCacheAttention(const CacheAttention &problem, StringRef symbol,
                        ModuleOp module) {
  Emitter(problem, module.getLoc()).emit(symbol, module);
}

} // namespace shardwright::cpu
