#include "shardwright/dialects/nn/neural_ops.h"

#include "mlir/IR/TypeUtilities.h"
#include "shardwright/dialects/nn/graph_builder.h"
#include "shardwright/dialects/spmd/named_properties.h"
#include "shardwright/dialects/spmd/position.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/neural_ops.cc.inc"

namespace shardwright::nn {

void NNDialect::registerNeuralOps() {
  addOperations<
#define GET_OP_LIST
#include "shardwright/dialects/nn/neural_ops.cc.inc"
      >();
}

bool holdsKey(Value key) {
  return key && (getRank(key) == 0 || getElementType(key).isInteger(64));
}

int64_t countRealSizes(Value key) {
  if (!key || getRank(key) == 0)
    return 0;
  return getShape(key).front() - (holdsKey(key) ? 1 : 0);
}

/// `rank` is that of the tensor for which the op draws.
static LogicalResult verifyKey(Operation *op, Value key, int64_t rank) {
  if (key && getRank(key) > 0 &&
      (getRank(key) > 1 || countRealSizes(key) < 1 ||
       countRealSizes(key) > rank))
    return op->emitOpError("needs a scalar key, or a vector with the sizes of "
                           "1 to ")
           << rank << " dimensions";
  return success();
}

template <typename OpT>
static void assignKey(OpT op, Value key, int64_t stream) {
  if (Value sizes = op.getKey()) {
    OpBuilder builder(op);
    GraphBuilder g(builder, op.getLoc());
    key = g.make<ConcatOp>(
        ValueRange{g.reshape(key, 1), g.castLike(sizes, key)}, 0);
  }
  op.getKeyMutable().assign(key);
  op.setStream(stream);
}

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

/// A fresh draw counts as an allocation: CSE leaves it, and DCE may remove it.
static void getRandomEffects(RandomOpInterface op, Effects &effects) {
  if (op.needsKey())
    effects.emplace_back(MemoryEffects::Allocate::get(), op->getOpResult(0));
}

LogicalResult SoftmaxOp::verify() { return verifyDim(*this, getDim(), *this); }

LogicalResult LogSoftmaxOp::verify() {
  return verifyDim(*this, getDim(), *this);
}

LogicalResult SoftmaxGradOp::verify() {
  return verifyDim(*this, getDim(), *this);
}

static RankedTensorType getStatisticType(Value input, int64_t axis) {
  return RankedTensorType::get(getShape(input).take_front(axis),
                               Float32Type::get(input.getContext()));
}

static LogicalResult verifyNorm(Operation *op, Value input, int64_t axis,
                                ArrayRef<Value> likeInput,
                                ArrayRef<Value> statistics,
                                ArrayRef<Value> weights) {
  if (failed(verifyDim(op, axis, input)))
    return failure();
  for (Value value : likeInput)
    if (failed(verifyType(op, "an output or gradient", value, input.getType())))
      return failure();
  for (Value value : statistics)
    if (failed(verifyType(op, "a statistic", value,
                          getStatisticType(input, axis))))
      return failure();
  for (Value value : weights)
    if (failed(verifyShape(op, "a scale or bias", value,
                           getShape(input).drop_front(axis))))
      return failure();
  return success();
}

LogicalResult LayerNormOp::verify() {
  return verifyNorm(*this, getInput(), getAxis(), {getOutput()},
                    {getMean(), getRstd()}, {getScale(), getBias()});
}

LogicalResult LayerNormGradOp::verify() {
  return verifyNorm(*this, getInput(), getAxis(), {getGrad(), getInputGrad()},
                    {getMean(), getRstd()},
                    {getScale(), getScaleGrad(), getBiasGrad()});
}

void RmsNormOp::build(OpBuilder &builder, OperationState &state, Value input,
                      Value scale, int64_t axis, double epsilon) {
  build(builder, state, input.getType(), getStatisticType(input, axis), input,
        scale, axis, epsilon);
}

LogicalResult RmsNormOp::verify() {
  return verifyNorm(*this, getInput(), getAxis(), {getOutput()}, {getRstd()},
                    {getScale()});
}

LogicalResult RmsNormGradOp::verify() {
  return verifyNorm(*this, getInput(), getAxis(), {getGrad(), getInputGrad()},
                    {getRstd()}, {getScale(), getScaleGrad()});
}

bool UniformOp::needsKey() { return !holdsKey(getKey()); }

void UniformOp::setKey(Value key, int64_t stream) {
  assignKey(*this, key, stream);
}

LogicalResult UniformOp::verify() {
  return verifyKey(*this, getKey(), getRank(getResult()));
}

void UniformOp::getEffects(Effects &effects) {
  getRandomEffects(*this, effects);
}

bool CategoricalOp::needsKey() { return !holdsKey(getKey()); }

void CategoricalOp::setKey(Value key, int64_t stream) {
  assignKey(*this, key, stream);
}

LogicalResult CategoricalOp::verify() {
  int64_t rank = getRank(getLogits());
  if (rank == 0 || getRank(getResult()) != rank)
    return emitOpError("needs logits [..., classes] and a result [..., draws]");
  int64_t classes = getShape(getLogits()).back();
  int64_t draws = getShape(getResult()).back();
  if (draws > classes)
    return emitOpError("cannot draw ")
           << draws << " of " << classes << " classes without replacement";
  RankedTensorType type =
      resizeDim(getTensorType(getLogits()), rank - 1, draws);
  return success(
      succeeded(verifyShape(*this, "result", getResult(), type.getShape())) &&
      succeeded(verifyKey(*this, getKey(), rank)));
}

void CategoricalOp::getEffects(Effects &effects) {
  getRandomEffects(*this, effects);
}

bool DropoutOp::needsKey() {
  return !holdsKey(getKey()) && !getFixSeed() && !getIsTest() && getP() > 0 &&
         getP() < 1;
}

void DropoutOp::setKey(Value key, int64_t stream) {
  assignKey(*this, key, stream);
}

void DropoutOp::getEffects(Effects &effects) {
  getRandomEffects(*this, effects);
}

LogicalResult DropoutOp::verify() {
  return failure(
      failed(verifyProbability(*this, "p", getP())) ||
      failed(verifyKey(*this, getKey(), getRank(getInput()))) ||
      failed(verifyType(*this, "output", getOutput(), getInput().getType())) ||
      failed(verifyShape(*this, "mask", getMask(), getShape(getInput()))));
}

LogicalResult DropoutGradOp::verify() {
  return failure(
      failed(verifyProbability(*this, "p", getP())) ||
      failed(verifyShape(*this, "mask", getMask(), getShape(getGrad()))));
}

static RankedTensorType replaceLastDim(Value value, int64_t size) {
  return resizeDim(getTensorType(value), getRank(value) - 1, size);
}

/// `scores` is the shape of the scores, whose dimension `dim` is numbered.
static LogicalResult verifyDocuments(Operation *op, Value documents,
                                     ArrayRef<int64_t> scores, int64_t dim) {
  Shape wanted(scores);
  std::fill(wanted.end() - 3, wanted.end(), 1);
  wanted[dim] = scores[dim];
  ArrayRef<int64_t> shape = getShape(documents);
  if (shape.size() != wanted.size() || shape[dim] != wanted[dim] ||
      broadcastShapes(shape, wanted) != wanted)
    return op->emitOpError("needs documents of the shape [")
           << ArrayRef(wanted) << "], or with 1 for a dimension of the batch";
  return success();
}

/// Where the keys are split, a mask, the documents and the scores' gradient
/// still have all of them.
template <typename OpT>
static int64_t countAllKeys(OpT op) {
  return spmd::Position(op)
      .operand(op.getKMutable().getOperandNumber())
      .globalSize(getRank(op.getK()) - 2);
}

/// `output` has the output's type, and `statistics` have one number for a row.
template <typename OpT>
static LogicalResult verifyAttention(OpT op, Value output,
                                     ArrayRef<Value> statistics,
                                     StringRef statisticName) {
  Value q = op.getQ();
  Value k = op.getK();
  Value v = op.getV();
  int64_t rank = getRank(q);
  if (rank < 3 || getRank(k) != rank || getRank(v) != rank)
    return op.emitOpError("needs q, k and v of one rank, at least 3");
  if (failed(verifyLeadingDims(op, rank - 2)))
    return failure();
  int64_t heads = getShape(q)[rank - 3];
  int64_t groups = getShape(k)[rank - 3];
  int64_t keys = getShape(k)[rank - 2];
  int64_t width = getShape(v).back();
  if (groups == 0 || heads % groups != 0)
    return op.emitOpError("cannot share ")
           << groups << " key heads among " << heads << " query heads";
  Shape scores(replaceLastDim(q, countAllKeys(op)).getShape());
  if (op.getMask() && broadcastShapes(getShape(op.getMask()), scores) != scores)
    return op.emitOpError("needs a mask that broadcasts to [")
           << ArrayRef(scores) << ']';
  if (Value ofQueries = op.getQueryDocuments(), ofKeys = op.getKeyDocuments();
      ofQueries || ofKeys) {
    if (!ofQueries || !ofKeys ||
        getElementType(ofQueries) != getElementType(ofKeys))
      return op.emitOpError(
          "needs documents of one type for the queries and the keys");
    if (failed(verifyDocuments(op, ofQueries, scores, rank - 2)) ||
        failed(verifyDocuments(op, ofKeys, scores, rank - 1)))
      return failure();
  }
  if (!std::isfinite(op.getPenalty().value_or(0)))
    return op.emitOpError("needs a finite penalty");
  if (op.getWindow() && (!op.getCausal() || *op.getWindow() < 1))
    return op.emitOpError("can have a window only if it is causal, and of at "
                          "least one key");
  Type keyType =
      resizeDim(resizeDim(getTensorType(q), rank - 3, groups), rank - 2, keys);
  return failure(
      failed(verifyProbability(op, "dropout", op.getDropout())) ||
      failed(verifyKey(op, op.getKey(), rank)) ||
      failed(verifyType(op, "k", k, keyType)) ||
      failed(verifyType(op, "v", v, replaceLastDim(k, width))) ||
      failed(verifyType(op, "output", output, replaceLastDim(q, width))) ||
      llvm::any_of(statistics, [&](Value statistic) {
        return failed(
            verifyShape(op, statisticName, statistic, getShape(q).drop_back()));
      }));
}

void AttentionOp::build(OpBuilder &builder, OperationState &state, Value q,
                        Value k, Value v, Value mask, bool causal,
                        std::optional<double> scale, double dropout) {
  build(builder, state, replaceLastDim(q, getShape(v).back()),
        getStatisticType(q, getRank(q) - 1), q, k, v, mask, /*key=*/Value(),
        /*query_documents=*/Value(), /*key_documents=*/Value(), causal,
        scale ? builder.getF64FloatAttr(*scale) : FloatAttr(), dropout,
        /*stream=*/0, /*penalty=*/FloatAttr(), /*plain_softmax=*/false,
        /*window=*/IntegerAttr());
}

bool AttentionOp::needsKey() { return !holdsKey(getKey()) && getDropout() > 0; }

void AttentionOp::setKey(Value key, int64_t stream) {
  assignKey(*this, key, stream);
}

template <typename OpT>
static LogicalResult readAttention(DialectBytecodeReader &reader,
                                   OperationState &state) {
  return readNamedProperties<OpT>(
      reader, state,
      {{"causal"}, {"dropout"}, {"penalty"}, {"scale"}, {"stream"}});
}

LogicalResult AttentionOp::readProperties(DialectBytecodeReader &reader,
                                          OperationState &state) {
  return readAttention<AttentionOp>(reader, state);
}

LogicalResult AttentionGradOp::readProperties(DialectBytecodeReader &reader,
                                              OperationState &state) {
  return readAttention<AttentionGradOp>(reader, state);
}

void AttentionOp::writeProperties(DialectBytecodeWriter &writer) {
  writeNamedProperties(writer, *this);
}

void AttentionGradOp::writeProperties(DialectBytecodeWriter &writer) {
  writeNamedProperties(writer, *this);
}

void AttentionOp::getEffects(Effects &effects) {
  getRandomEffects(*this, effects);
}

LogicalResult AttentionOp::verify() {
  return verifyAttention(*this, getOutput(), {getLogSumExp()}, "log_sum_exp");
}

template <typename OpT>
static LogicalResult verifyGradients(OpT op) {
  int64_t keys = countAllKeys(op);
  return failure(
      failed(verifyType(op, "q_grad", op.getQGrad(), op.getQ().getType())) ||
      failed(verifyType(op, "k_grad", op.getKGrad(), op.getK().getType())) ||
      failed(verifyType(op, "v_grad", op.getVGrad(), op.getV().getType())) ||
      (op.getScoresGrad() &&
       failed(verifyShape(op, "scores_grad", op.getScoresGrad(),
                          replaceLastDim(op.getQ(), keys).getShape()))));
}

LogicalResult AttentionGradOp::verify() {
  return failure(
      failed(verifyAttention(*this, getOutput(), {getLogSumExp()},
                             "log_sum_exp")) ||
      failed(verifyType(*this, "grad", getGrad(), getOutput().getType())) ||
      failed(verifyGradients(*this)));
}

template <typename OpT>
static LogicalResult verifyPlace(OpT op) {
  if (op.getAllQueries() < 0 || op.getAllKeys() < 0 ||
      op.getDiagonal().value_or(0) < 0)
    return op.emitOpError("cannot have a negative length or diagonal");
  return verifyShape(op, "place", op.getPlace(), {3});
}

LogicalResult AttentionPartOp::verify() {
  return failure(
      failed(verifyAttention(*this, getOutput(), {getLargest(), getTotal()},
                             "a statistic")) ||
      failed(verifyPlace(*this)));
}

LogicalResult AttentionPartGradOp::verify() {
  return failure(
      failed(verifyAttention(*this, getGrad(),
                             {getLargest(), getTotal(), getExpected()},
                             "a statistic")) ||
      failed(verifyPlace(*this)) || failed(verifyGradients(*this)));
}

} // namespace shardwright::nn
