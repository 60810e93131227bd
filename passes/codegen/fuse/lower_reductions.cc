// Ops in which an element of the result has several sources, or one that
// depends on data.

#include "shardwright/passes/codegen/fuse/lowering.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace shardwright::fuse {

/// The shortest rows that splitting a reduction leaves, if a row is adjacent in
/// memory and if rows are. Shorter ones would not repay the second kernel.
constexpr int64_t kMinColumns = 4096;
constexpr int64_t kMinStridedColumns = 32;
/// Longer parts of a whole tensor's sum would lose accuracy in f32.
constexpr int64_t kMaxColumns = 1 << 16;
/// The most terms that one f32 may take in turn, since each of them rounds.
constexpr int64_t kMaxTerms = 1 << 12;

/// `terms`, in f64 if a sum of them is `tooLong` for f32.
static const Expression *widen(ExpressionPool &pool, const Expression *terms,
                               Type elementType, bool tooLong) {
  if (!tooLong || !isa<FloatType>(elementType))
    return terms;
  return pool.compute(terms, [](ImplicitLocOpBuilder &builder, ValueRange x) {
    return buildConversion(builder, x[0], builder.getF64Type());
  });
}

/// The order that puts `last` after all other dimensions.
static Order moveToEnd(size_t rank, ArrayRef<int64_t> last) {
  Order order = getRowMajorOrder(rank);
  llvm::erase_if(order, [&](int64_t d) { return llvm::is_contained(last, d); });
  llvm::append_range(order, last);
  return order;
}

/// Whether the largest input is read with a unit stride across rows.
static bool hasAdjacentRows(const Expression *input, ArrayRef<int64_t> shape,
                            size_t rowRank) {
  int64_t largest = 0;
  bool adjacent = false;
  forEachNode(input, [&](const Expression &node) {
    if (!node.buffer || node.layout.countDistinct(shape) <= largest)
      return;
    largest = node.layout.countDistinct(shape);
    Layout rows{Shape(ArrayRef(node.layout.strides).take_front(rowRank))};
    Runs runs = rows.getRuns(shape.take_front(rowRank));
    adjacent = !runs.empty() && runs.back().stride == 1;
  });
  return adjacent;
}

/// Splits a dimension of `shape`, if need be, so that those from `first` up to
/// the returned one have about `parts` points.
static size_t splitColumns(Shape &shape, size_t first, int64_t parts) {
  size_t end = first;
  while (end + 1 < shape.size() && shape[end] <= parts)
    parts /= shape[end++];
  int64_t size = shape[end];
  int64_t divisor = std::min(parts, size / 2);
  while (divisor > 1 && size % divisor != 0)
    --divisor;
  if (divisor * 4 < parts && end + 1 < shape.size())
    return end + 1;
  if (divisor <= 1)
    return end;
  shape[end] = size / divisor;
  shape.insert(shape.begin() + end, divisor);
  return end + 1;
}

/// How many terms to sum at a time, when the dimensions after the first `rank`
/// count them. It divides the last dimension, and is 0 if nothing suits.
static int64_t chooseBand(ArrayRef<int64_t> shape, size_t rank,
                          int64_t wanted) {
  // Bands are what threads share, and their sums should stay in the cache.
  constexpr int64_t kMinBands = 8, kEnoughBands = 128;
  constexpr int64_t kMinWidth = 16, kMaxWidth = 1 << 14;
  ArrayRef<int64_t> kept = shape.take_front(rank),
                    summed = shape.drop_front(rank);
  if (wanted <= 0 || kept.back() < kMinWidth || countElements(kept) > kMaxWidth)
    return 0;
  int64_t rows = countElements(summed);
  int64_t most = std::min({std::max(wanted, rows / kEnoughBands),
                           rows / kMinBands, summed.back(), kMaxTerms});
  for (int64_t band = most; band >= std::max<int64_t>(wanted / 4, 2); --band)
    if (summed.back() % band == 0)
      return band;
  return 0;
}

/// The same for a GPU, whose threads hold about `sums` sums in their registers.
/// Equal matrices get equal bands, however their rows are numbered.
static int64_t chooseBandForSums(ArrayRef<int64_t> shape, size_t rank,
                                 int64_t sums) {
  // A shorter band's sums would move nearly as many bytes as its rows.
  constexpr int64_t kMinBand = 4, kMinBands = 8;
  constexpr int64_t kMinWidth = 16, kMaxWidth = 1 << 13;
  int64_t width = countElements(shape.take_front(rank));
  auto band = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::clamp(countElements(shape) / sums, kMinBand, kMaxTerms)));
  bool suits = width >= kMinWidth && width <= kMaxWidth &&
               countElements(shape) / width >= kMinBands * band &&
               shape.back() % band == 0;
  return suits ? band : 0;
}

const Expression *Lowering::sumInBands(const Expression *input,
                                       const Shape &shape,
                                       RankedTensorType type, int64_t band) {
  size_t rank = type.getRank();
  Shape split = shape;
  split.back() /= band;
  Shape partShape = split;
  split.push_back(band);

  // First [bands, band | result], and then [result | bands].
  Order order = moveToEnd(split.size(), getRowMajorOrder(rank));
  Destination parts =
      allocate(RankedTensorType::get(partShape, builder.getF32Type()),
               moveToEnd(partShape.size(), getRowMajorOrder(rank)));
  Layout summed = parts.layout;
  summed.strides.push_back(0);
  groups.add({.kind = Task::Kind::SumRows,
              .origin = current,
              .shape = Shape(applyPermutation(ArrayRef(split), order)),
              .value = pool.transpose(pool.reshape(input, shape, split), order),
              .destination = {parts.buffer, summed.transpose(order)},
              .columns = type.getNumElements()});

  Destination result = allocate(type, getRowMajorOrder(rank));
  Layout stored = result.layout;
  stored.strides.resize(shape.size(), 0);
  int64_t bands = countElements(ArrayRef(partShape).drop_front(rank));
  groups.postpone({.kind = Task::Kind::Reduce,
                   .origin = current,
                   .shape = partShape,
                   .value = widen(pool, pool.load(parts.buffer, parts.layout),
                                  builder.getF32Type(), bands > kMaxTerms),
                   .destination = {result.buffer, stored},
                   .columns = bands});
  return pool.load(result.buffer, result.layout);
}

const Expression *Lowering::reduce(const Expression *input, Shape shape,
                                   RankedTensorType type,
                                   exec::Combiner combiner, Limit limit) {
  size_t rowRank = type.getRank();
  auto addTask = [&](RankedTensorType resultType) {
    size_t rank = resultType.getRank();
    Destination result = allocate(resultType, getRowMajorOrder(rank));
    Layout stored = result.layout;
    stored.strides.resize(shape.size(), 0);
    int64_t terms = countElements(ArrayRef(shape).drop_front(rank));
    // The lanes along a row each have a sum of their own.
    bool tooLong =
        combiner == exec::Combiner::Sum && terms > kMaxTerms &&
        (terms > 4 * kMaxColumns || hasAdjacentRows(input, shape, rank));
    groups.add({.kind = Task::Kind::Reduce,
                .origin = current,
                .shape = shape,
                .value = widen(pool, input, type.getElementType(), tooLong),
                .destination = {result.buffer, stored},
                .columns = terms,
                .combiner = combiner,
                .limit = resultType == type ? limit : Limit()});
    return pool.load(result.buffer, result.layout);
  };
  int64_t rows = type.getNumElements();
  int64_t columns = countElements(shape) / rows;
  if (columns == 1)
    return pool.convert(pool.reshape(input, shape, type.getShape()),
                        type.getElementType());

  bool adjacent = hasAdjacentRows(input, shape, rowRank);
  if (adjacent && combiner == exec::Combiner::Sum &&
      isa<FloatType>(type.getElementType()))
    if (int64_t band = options.bandSums > 0
                           ? chooseBandForSums(shape, rowRank, options.bandSums)
                           : chooseBand(shape, rowRank, options.bandRows))
      return sumInBands(input, shape, type, band);
  int64_t minRows = adjacent ? options.minAdjacentRows : options.minRows;
  if (rows >= minRows)
    return addTask(type);
  int64_t parts = std::min(
      std::max(llvm::divideCeilSigned(minRows, rows), columns / kMaxColumns),
      columns / (adjacent ? kMinStridedColumns : kMinColumns));
  Shape split = shape;
  size_t partRank =
      parts < 2 ? 0 : splitColumns(split, rowRank, parts) - rowRank;
  ArrayRef<int64_t> rest = ArrayRef(split).drop_front(rowRank + partRank);
  if (countElements(rest) == columns || countElements(rest) == 1)
    return addTask(type);

  // First [parts, rows | rest], and then [rows | parts].
  Order order = getRowMajorOrder(split.size());
  std::rotate(order.begin(), order.begin() + rowRank,
              order.begin() + rowRank + partRank);
  input = pool.transpose(pool.reshape(input, shape, split), order);
  shape = applyPermutation(ArrayRef(split), order);
  input = addTask(
      RankedTensorType::get(ArrayRef(shape).take_front(rowRank + partRank),
                            getComputeType(type.getElementType())));
  order.truncate(rowRank + partRank);
  input = pool.transpose(input, invertPermutationVector(order));
  shape = Shape(ArrayRef(split).take_front(rowRank + partRank));
  return addTask(type);
}

LogicalResult Lowering::lower(nn::ReduceOp op) {
  std::optional<exec::Combiner> combiner =
      exec::symbolizeCombiner(nn::stringifyReduceKind(op.getKind()));
  if (!combiner)
    return op.emitOpError("takes a mean, which is not a core op; run "
                          "--nn-to-core first");
  ArrayRef<int64_t> shape = nn::getShape(op.getInput());
  Type elementType = nn::getElementType(op);
  if (countElements(shape) == 0) {
    values[op] = pool.constant(elementType.isInteger(1)
                                   ? cast<TypedAttr>(builder.getBoolAttr(
                                         combiner == exec::Combiner::Min))
                                   : exec::getIdentity(*combiner, elementType));
    return success();
  }
  Order order = moveToEnd(shape.size(), op.getDims());
  values[op] = reduce(pool.transpose(get(op.getInput()), order),
                      Shape(applyPermutation(shape, order)),
                      nn::getTensorType(op), *combiner, getLimit(op));
  // A sum of one term is no kernel, but may be a count of rows that kernels
  // read.
  if (op.getType().getRank() == 0 && uses.getDemand(op).memory)
    values[op] = getView(op);
  return success();
}

void Lowering::lowerScan(Operation *op, int64_t dim, exec::Combiner combiner) {
  Value result = op->getResult(0);
  ArrayRef<int64_t> shape = nn::getShape(result);
  Order order = moveToEnd(shape.size(), dim);
  Destination stored =
      allocate(nn::getTensorType(result), uses.getOrder(result));
  bool tooLong = combiner == exec::Combiner::Sum && shape[dim] > kMaxTerms;
  groups.add(
      {.kind = Task::Kind::Scan,
       .origin = op,
       .shape = Shape(applyPermutation(shape, order)),
       .value = widen(pool, pool.transpose(get(op->getOperand(0)), order),
                      nn::getElementType(result), tooLong),
       .destination = {stored.buffer, stored.layout.transpose(order)},
       .columns = shape[dim],
       .combiner = combiner});
  values[result] = pool.load(stored.buffer, stored.layout);
}

namespace {
/// How the points of a gather's result, or of a scatter's input, address the
/// table: by an index in one dimension, and by their coordinates in the others.
struct Lookup {
  Lookup(Operation *op, size_t pointRank)
      : rank(pointRank),
        isEmbedding(isa<nn::EmbeddingOp, nn::EmbeddingGradOp>(op)),
        dimension(isEmbedding ? 0
                              : op->getAttrOfType<IntegerAttr>("dim").getInt()),
        indexDimensions(getRowMajorOrder(rank - isEmbedding)) {}

  /// The part of the address that the coordinates give.
  Layout getLayout(Layout table) const {
    if (!isEmbedding) {
      table.strides[dimension] = 0;
      return table;
    }
    int64_t last = table.strides.back();
    table.strides.assign(rank, 0);
    table.strides.back() = last;
    return table;
  }

  size_t rank;
  bool isEmbedding;
  int64_t dimension;
  /// The points' dimensions that the indices have.
  Order indexDimensions;
};
} // namespace

static const Expression *getIndices(ExpressionPool &pool, const Lookup &lookup,
                                    const Expression *indices, Value value) {
  return pool.convert(pool.broadcast(indices, nn::getShape(value),
                                     lookup.indexDimensions, lookup.rank),
                      IntegerType::get(value.getContext(), 64));
}

static const Expression *scale(ExpressionPool &pool, const Expression *index,
                               int64_t factor) {
  return pool.compute(index, [factor](ImplicitLocOpBuilder &b, ValueRange x) {
    return b.createOrFold<arith::MulIOp>(
        x[0], b.create<arith::ConstantOp>(b.getI64IntegerAttr(factor)));
  });
}

void Lowering::lowerGather(Operation *op) {
  Value table = op->getOperand(0), result = op->getResult(0);
  Lookup lookup(op, nn::getRank(result));
  int64_t size = nn::getShape(table)[lookup.dimension];
  if (size == 0) {
    values[result] = getZero(result);
    return;
  }
  const Expression *view = getView(table);
  const Expression *index =
      getIndices(pool, lookup, get(op->getOperand(1)), op->getOperand(1));
  define(result,
         pool.load(view->buffer, lookup.getLayout(view->layout),
                   scale(pool, index, view->layout.strides[lookup.dimension]),
                   isInRange(index, size)));
  // Looking up later would keep a large temporary alive, such as a gathered
  // table, and on a stage one for each microbatch.
  if (!isa_and_present<BlockArgument>(view->buffer->value) &&
      view->buffer->type.getNumElements() > countElements(nn::getShape(result)))
    values[result] = getView(result);
}

void Lowering::lower(nn::ScatterOp op) {
  Value input = op.getInput(), indices = op.getIndices();
  ArrayRef<int64_t> shape = nn::getShape(indices);
  if (countElements(shape) == 0) {
    values[op] = get(input);
    return;
  }
  Destination table = overwrite(
      fillsBuffer(input) ? get(input) : copy(input, uses.getOrder(op)));
  Lookup lookup(op, shape.size());
  const Expression *index = getIndices(pool, lookup, get(indices), indices);
  groups.add(
      {.kind = Task::Kind::Store,
       .origin = op,
       .shape = Shape(shape),
       .value = get(op.getUpdates()),
       .destination = {table.buffer, lookup.getLayout(table.layout),
                       table.init},
       .displacement = scale(pool, index, table.layout.strides[op.getDim()]),
       .mask = isInRange(index, nn::getShape(op)[op.getDim()])});
  values[op] = pool.load(table.buffer, table.layout);
}

bool Lowering::lowerScatter(Operation *op, Value addend, Value sum) {
  Value input = op->getOperand(0), result = op->getResult(0);
  ArrayRef<int64_t> shape = nn::getShape(input);
  if (countElements(shape) == 0) {
    values[result] = getZero(result);
    return false;
  }
  RankedTensorType type = nn::getTensorType(result);
  bool adds = addend && addend.getType() == type &&
              type.getElementType().isF32() && isDisposable(addend);
  Destination table =
      overwrite(adds ? get(addend)
                     : store(getZero(result), type.getShape(),
                             allocate(type.clone(builder.getF32Type()),
                                      getRowMajorOrder(type.getRank()))));
  define(adds ? sum : result,
         accumulate(op, input, table, exec::Combiner::Sum));
  return adds;
}

void Lowering::lower(nn::ScatterReduceOp op) {
  Value input = op.getInput();
  if (countElements(nn::getShape(op.getIndices())) == 0) {
    values[op] = get(input);
    return;
  }
  RankedTensorType type = op.getType();
  if (type.getElementTypeBitWidth() < 32)
    type =
        type.clone(type.getElementType().isFloat() ? Type(builder.getF32Type())
                                                   : builder.getI32Type());
  const Expression *start =
      type == op.getType() && fillsBuffer(input)
          ? get(input)
          : store(pool.convert(get(input), type.getElementType()),
                  type.getShape(),
                  allocate(type, getRowMajorOrder(type.getRank())));
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it takes no mean.
  auto combiner = *exec::symbolizeCombiner(stringifyReduceKind(op.getKind()));
  define(op, accumulate(op, op.getUpdates(), overwrite(start), combiner));
}

const Expression *Lowering::accumulate(Operation *op, Value updates,
                                       const Destination &table,
                                       exec::Combiner combiner) {
  RankedTensorType type = nn::getTensorType(op->getResult(0));
  ArrayRef<int64_t> shape = nn::getShape(updates);
  // The dimensions along which indices may collide are the columns.
  Lookup lookup(op, shape.size());
  Order columns =
      lookup.isEmbedding ? lookup.indexDimensions : Order{lookup.dimension};
  Order order = moveToEnd(shape.size(), columns);
  Shape points(applyPermutation(shape, order));
  const Expression *index = pool.transpose(
      getIndices(pool, lookup, get(op->getOperand(1)), op->getOperand(1)),
      order);
  groups.add(
      {.kind = Task::Kind::Accumulate,
       .origin = op,
       .shape = points,
       .value = pool.transpose(get(updates), order),
       .destination = {table.buffer,
                       lookup.getLayout(table.layout).transpose(order),
                       table.init},
       .columns = countElements(ArrayRef(points).take_back(columns.size())),
       .combiner = combiner,
       .displacement =
           scale(pool, index, table.layout.strides[lookup.dimension]),
       .mask = isInRange(index, type.getDimSize(lookup.dimension))});

  const Expression *total = pool.load(table.buffer, table.layout);
  return table.buffer->type.getElementType() == type.getElementType()
             ? total
             : pool.convert(total, type.getElementType());
}

} // namespace shardwright::fuse
