#include "shardwright/passes/sharding/planner/digest.h"

#include "shardwright/passes/sharding/planner/storage.h"
#include "shardwright/passes/sharding/planner/terms.h"

using namespace mlir;

namespace shardwright::spmd::planner {
namespace {

using Holder = Extent::Holder;
using Role = Outline::Role;
using Purpose = Exchange::Purpose;

Way traceMicrobatches(const Outline &outline) {
  Way way{.isSerial = true};
  if (outline.batchClass != kNone)
    way.classes.push_back(outline.batchClass);
  way.numLeading = way.classes.size();
  trace(outline, way);
  return way;
}

SmallVector<const Way *> join(ArrayRef<Way> ways, const Way &last) {
  SmallVector<const Way *> all(llvm::make_pointer_range(ways));
  all.push_back(&last);
  return all;
}

class Digester {
public:
  Digester(const Outline &outline, ArrayRef<Way> given, Digest &digest)
      : outline(outline), digest(digest), storage(outline),
        serial(traceMicrobatches(outline)), ways(join(given, serial)),
        table(outline, ways, digest.terms), layers(outline.numLayers),
        isRepeated(outline.ops.size()) {}

  std::vector<Digest::Layer> run() {
    findRepeated();
    findRoutes();
    for (unsigned op : llvm::seq(outline.ops.size())) {
      addWork(op);
      addExchanges(op);
      addWeights(op);
      addReads(op);
    }
    flushKernels();
    addResidents();
    addTemporaries();
    addCrossings();
    return std::move(layers);
  }

private:
  bool isPerBatch(unsigned op) const {
    return serial.factors[op] != kWhole ||
           llvm::any_of(outline.ops[op].results(), [&](unsigned result) {
             return result != kNone && serial.isPartial[result];
           });
  }

  bool isUpdate(unsigned op) const {
    return op != kNone && outline.ops[op].isBackward && !isPerBatch(op);
  }

  bool isDeferred(const Outline::Op &op) const {
    return op.isBackward && op.isProduct() && op.results().size() == 1 &&
           op.results().front() != kNone &&
           serial.isPartial[op.results().front()];
  }

  Sum &get(unsigned layer, Figure figure) {
    return layers[layer][static_cast<size_t>(figure)];
  }

  double getElementBytes(unsigned tensor) const {
    return static_cast<double>(
        spmd::getElementBytes(outline.tensors[tensor].type));
  }

  void addBytes(Sum &sum, unsigned tensor, Extent extent, double times = 1) {
    accumulate(sum, table.add(std::move(extent)),
               times * getElementBytes(tensor));
  }

  Holder getHolder(unsigned tensor) const {
    const Outline::Tensor &described = outline.tensors[tensor];
    if (described.role == Role::State || isUpdate(described.producer))
      return Holder::State;
    return described.dependence == Dependence::Parameters ? Holder::Parameter
                                                          : Holder::Activation;
  }

  /// Recomputation repeats what a layer's backward pass reads of its forward
  /// pass, and all that that needs.
  void findRepeated() {
    std::vector<bool> isNeeded(outline.tensors.size());
    for (unsigned index : llvm::reverse(llvm::seq(outline.ops.size()))) {
      const Outline::Op &op = outline.ops[index];
      isRepeated[index] =
          !op.isBackward && llvm::any_of(op.results(), [&](unsigned result) {
            return result != kNone && isNeeded[result];
          });
      if (op.isBackward || isRepeated[index])
        for (unsigned operand : op.operands())
          if (operand != kNone && outline.tensors[operand].layer == op.layer)
            isNeeded[operand] = true;
    }
  }

  /// Notes the classes that number a row's choices of destinations.
  void findRoutes() {
    for (const Outline::Op &op : outline.ops) {
      std::optional<unsigned> destination =
          op.rule ? op.rule->findDestination() : std::nullopt;
      if (!destination)
        continue;
      for (auto [tensor, described] :
           llvm::zip(op.operands(), op.rule->tensors))
        if (tensor != kNone && described.type.getElementType().isInteger() &&
            described.dims.size() > 1)
          routes[outline.tensors[tensor].classes.back()] = {
              outline.tensors[tensor].shape.back(),
              op.rule->factors[*destination].size};
    }
  }

  /// The buffer of a tensor that stays in memory for a while.
  Extent describeBuffer(unsigned tensor) const {
    Extent extent = table.describe(tensor, getHolder(tensor), &Way::kept);
    ArrayRef<unsigned> classes = outline.tensors[tensor].classes;
    if (!classes.empty())
      for (unsigned id : classes.drop_back())
        if (auto route = routes.find(id); route != routes.end())
          std::tie(extent.choices, extent.destinations) = route->second;
    return extent;
  }

  Figure getPass(unsigned index) const {
    const Outline::Op &op = outline.ops[index];
    return !isPerBatch(index) ? Figure::Once
           : isDeferred(op)   ? Figure::Deferred
           : op.isBackward    ? Figure::Backward
                              : Figure::Forward;
  }

  void addWork(unsigned index) {
    const Outline::Op &op = outline.ops[index];
    digest.hasBatch |= isPerBatch(index);
    if (op.isLink)
      return;
    if (index > 0 && (storage.kernels[index] != storage.kernels[index - 1] ||
                      op.layer != outline.ops[index - 1].layer))
      flushKernels();
    if (!op.isProduct())
      return addToKernel(index);
    unsigned product = table.addProduct(index);
    accumulate(get(op.layer, getPass(index)), product, op.repeats);
    if (isRepeated[index] && isPerBatch(index))
      accumulate(get(op.layer, Figure::Repeated), product, op.repeats);
    std::optional<Extent> tiled = table.describeTiled(index);
    if (!tiled)
      return;
    Exchange sum{.extent = table.add(std::move(*tiled)), .elementBytes = 2};
    get(op.layer, Figure::Tiles) = {{sum.extent, 1}};
    for (const Way *way : ways) {
      Split factor = way->factors[index];
      sum.changes.push_back(factor != kWhole && op.rule->factors[factor].inner
                                ? Change::AllReduce
                                : Change::None);
    }
    accumulate(get(op.layer, Figure::ForwardSent), table.add(std::move(sum)),
               op.repeats);
  }

  void addToKernel(unsigned index) {
    const Outline::Op &op = outline.ops[index];
    OpenKernel &open = kernels[getPass(index)];
    open.op = index;
    open.isRepeated |= isRepeated[index] && isPerBatch(index);
    auto describe = [&](unsigned tensor) {
      return table.describe(tensor, isUpdate(index) && digest.hasBatch
                                        ? Holder::State
                                        : getHolder(tensor));
    };
    unsigned largest = kNone;
    for (unsigned tensor : op.tensors)
      if (tensor != kNone &&
          (largest == kNone || outline.tensors[tensor].countElements() >=
                                   outline.tensors[largest].countElements()))
        largest = tensor;
    // A lookup reads only the rows that it gives.
    bool isLookup = op.rule && op.rule->positional && !op.results().empty() &&
                    op.results().front() != kNone;
    if (isLookup)
      largest = op.results().front();
    double operations = op.rule ? countOperations(op) : 1;
    if (operations == 0)
      return;
    accumulate(open.kernel.operations, table.add(describe(largest)),
               operations);
    for (unsigned operand : op.operands())
      if (operand != kNone)
        for (unsigned source : storage.values[operand].sources)
          if (open.touched.insert(source).second &&
              !(isLookup && outline.tensors[source].role == Role::Parameter))
            addBytes(open.kernel.bytes, source, describe(source));
    for (unsigned result : op.results())
      if (result != kNone && storage.values[result].isStored &&
          open.touched.insert(result).second) {
        addBytes(open.kernel.bytes, result, describe(result));
        open.writes = true;
      }
  }

  void flushKernels() {
    for (auto &[pass, open] : std::exchange(kernels, {})) {
      if (!open.writes && pass != Figure::Once)
        continue;
      const Outline::Op &op = outline.ops[open.op];
      unsigned kernel = table.add(std::move(open.kernel));
      accumulate(get(op.layer, pass), kernel, op.repeats);
      if (open.isRepeated)
        accumulate(get(op.layer, Figure::Repeated), kernel, op.repeats);
    }
  }

  void addExchanges(unsigned index) {
    const Outline::Op &op = outline.ops[index];
    for (auto [slot, tensor] : llvm::enumerate(op.tensors)) {
      if (tensor == kNone)
        continue;
      if (serial.slots[op.firstSlot + slot].change == Change::AllReduce)
        addSumOverBatch(index, tensor);
      std::optional<Exchange> exchange = table.describeExchange(index, slot);
      if (!exchange)
        continue;
      Figure figure = exchange->purpose == Purpose::Gradient ? Figure::Gradients
                      : !isPerBatch(index)                   ? Figure::OnceSent
                      : op.isBackward ? Figure::BackwardSent
                                      : Figure::ForwardSent;
      unsigned term = table.add(std::move(*exchange));
      accumulate(get(op.layer, figure), term, op.repeats);
      if (figure == Figure::ForwardSent && isRepeated[index])
        accumulate(get(op.layer, Figure::RepeatedSent), term, op.repeats);
    }
  }

  void addSumOverBatch(unsigned index, unsigned tensor) {
    const Outline::Op &op = outline.ops[index];
    const Outline::Tensor &sum = outline.tensors[tensor];
    if (!op.isBackward) {
      digest.repeatsForward |= !sum.shape.empty() && outline.traits.trains;
      return;
    }
    Extent whole = table.describe(tensor, Holder::Activation);
    // A loop sums in at least f32.
    accumulate(get(op.layer, Figure::Unreduced), table.add(whole),
               std::max<double>(getElementBytes(tensor), sizeof(float)));
    addBytes(get(op.layer, Figure::Reduced), tensor,
             table.describe(tensor, Holder::State));
    keepLargest(op.layer, Figure::LargestGradient, tensor, std::move(whole));
  }

  void keepLargest(unsigned layer, Figure figure, unsigned tensor,
                   Extent extent) {
    double &largest = largestBytes[{layer, figure}];
    if (outline.tensors[tensor].countBytes() <= largest)
      return;
    largest = outline.tensors[tensor].countBytes();
    get(layer, figure).clear();
    addBytes(get(layer, figure), tensor, std::move(extent));
  }

  /// A gather of a parameter over the axes that do not split it for its use.
  unsigned addGather(unsigned tensor, Purpose purpose) {
    Exchange gather{purpose,
                    table.add(table.describe(tensor, Holder::Activation)),
                    getElementBytes(tensor)};
    for (const Way *way : ways)
      gather.changes.push_back(way->planned[tensor] == kWhole ? Change::Gather
                                                              : Change::None);
    return table.add(std::move(gather));
  }

  void addWeights(unsigned index) {
    const Outline::Op &op = outline.ops[index];
    if (!isPerBatch(index))
      return;
    for (unsigned tensor : op.operands()) {
      if (tensor == kNone ||
          outline.tensors[tensor].dependence != Dependence::Parameters ||
          !usedWeights.insert({tensor, op.isBackward}).second)
        continue;
      unsigned gather = addGather(tensor, Purpose::Weight);
      accumulate(get(op.layer, op.isBackward ? Figure::WeightsBackward
                                             : Figure::WeightsForward),
                 gather, 1);
      if (isRepeated[index])
        accumulate(get(op.layer, Figure::WeightsRepeated), gather, 1);
      Extent whole = table.describe(tensor, Holder::Activation);
      addBytes(get(op.layer,
                   op.isBackward ? Figure::UsedBackward : Figure::UsedForward),
               tensor, whole);
      keepLargest(op.layer, Figure::LargestWeight, tensor, std::move(whole));
    }
  }

  /// Notes what the op needs to be kept for it.
  void addReads(unsigned index) {
    const Outline::Op &op = outline.ops[index];
    for (auto [slot, operand] : llvm::enumerate(op.operands())) {
      if (operand == kNone)
        continue;
      if (const Outline::Tensor &weight = outline.tensors[operand];
          weight.role == Role::Parameter && !op.isBackward &&
          weight.layer != op.layer &&
          reads.insert({operand, op.layer, Figure::Borrowed}).second)
        addBytes(get(op.layer, Figure::Borrowed), operand,
                 table.describe(operand, Holder::Activation));
      if (op.isBackward && op.rule && op.rule->findDestination())
        addSortedRows(op, slot);
      for (unsigned source : storage.values[operand].sources) {
        const Outline::Tensor &tensor = outline.tensors[source];
        if (tensor.role != Role::Temporary ||
            tensor.dependence != Dependence::Data)
          continue;
        std::optional<Figure> figure;
        if (isDeferred(op))
          figure = Figure::DeferredInputs;
        else if (isRepeated[index] && tensor.layer < op.layer)
          figure = Figure::Entering;
        if (figure && reads.insert({source, op.layer, *figure}).second)
          addBytes(get(op.layer, *figure), source,
                   table.describe(source, Holder::Activation,
                                  isDeferred(op) ? &Way::kept : &Way::planned));
      }
    }
  }

  /// An operand with one row for each token is copied for each of its choices.
  /// The copy of a forward value is saved, and the others are transient.
  void addSortedRows(const Outline::Op &op, unsigned slot) {
    unsigned tensor = op.tensors[slot];
    const Outline::Tensor &described = outline.tensors[tensor];
    if (described.dependence != Dependence::Data ||
        described.type.getElementType().isInteger() ||
        described.producer == kNone || describeBuffer(tensor).choices != 0)
      return;
    Figure figure = outline.ops[described.producer].isBackward
                        ? Figure::Transient
                        : Figure::Saved;
    for (unsigned ids : op.operands()) {
      if (ids == kNone || outline.tensors[ids].classes.empty())
        continue;
      auto route = routes.find(outline.tensors[ids].classes.back());
      if (route == routes.end() ||
          !reads.insert({tensor, kNone, figure}).second)
        continue;
      Extent rows = describeBuffer(tensor);
      std::tie(rows.choices, rows.destinations) = route->second;
      addBytes(get(op.layer, figure), tensor, rows,
               static_cast<double>(rows.choices));
      if (figure == Figure::Transient)
        addBytes(get(op.layer, figure), tensor, rows,
                 static_cast<double>(rows.choices));
    }
  }

  void addResidents() {
    std::vector<bool> isUpdated(outline.tensors.size());
    for (const Outline::Op &op : outline.ops)
      if (op.isLink && op.isBackward)
        isUpdated[op.tensors.back()] = true;
    for (auto [index, tensor] : llvm::enumerate(outline.tensors)) {
      if (tensor.role == Role::Temporary && !tensor.isResult)
        continue;
      bool isStateOfParameter = tensor.node != index;
      Holder holder = tensor.role == Role::State && !isStateOfParameter
                          ? Holder::Activation
                          : getHolder(index);
      addBytes(get(tensor.layer, Figure::Resident), index,
               table.describe(index, holder, &Way::planned, /*whole=*/true));
      if (tensor.role == Role::Parameter && isUpdated[index])
        accumulate(get(tensor.layer, Figure::Updates),
                   addGather(index, Purpose::Update), 1);
    }
  }

  /// Sorts the stored values into those that the backward pass finds from the
  /// forward pass, and those that are alive at each layer's fullest moment.
  void addTemporaries() {
    std::vector<unsigned> transient;
    std::vector<double> changes(outline.ops.size() + 1);
    for (auto [index, tensor] : llvm::enumerate(outline.tensors)) {
      const Storage::Value &value = storage.values[index];
      if (!value.isStored || tensor.producer == kNone || tensor.isResult ||
          isUpdate(tensor.producer))
        continue;
      const Outline::Op &reader = outline.ops[value.lastReader];
      bool isSaved =
          reader.isBackward && !outline.ops[tensor.producer].isBackward;
      if (tensor.dependence == Dependence::Parameters && isSaved)
        addBytes(get(tensor.layer, Figure::Casts), index,
                 table.describe(index, Holder::Parameter));
      else if (isSaved)
        addBytes(get(reader.layer, Figure::Saved), index,
                 describeBuffer(index));
      else if (!serial.isPartial[index] || !reader.isBackward)
        transient.push_back(index);
    }
    for (unsigned index : transient) {
      const Outline::Tensor &tensor = outline.tensors[index];
      changes[tensor.producer] += tensor.countBytes();
      changes[storage.values[index].lastReader + 1] -= tensor.countBytes();
    }

    std::vector<std::pair<double, unsigned>> peaks(outline.numLayers);
    double alive = 0;
    for (auto [index, op] : llvm::enumerate(outline.ops))
      if (alive += changes[index]; alive > peaks[op.layer].first)
        peaks[op.layer] = {alive, index};
    std::map<unsigned, unsigned> layersByPeak;
    for (auto [layer, peak] : llvm::enumerate(peaks))
      if (peak.first > 0)
        layersByPeak[peak.second] = layer;
    for (unsigned index : transient)
      for (auto peak =
               layersByPeak.lower_bound(outline.tensors[index].producer);
           peak != layersByPeak.end() &&
           peak->first <= storage.values[index].lastReader;
           ++peak)
        addBytes(get(peak->second, Figure::Transient), index,
                 describeBuffer(index));
  }

  void addCrossings() {
    std::vector<unsigned> lastLayers(outline.tensors.size());
    for (const Outline::Op &op : outline.ops)
      for (unsigned operand : op.operands())
        if (operand != kNone && !op.isBackward)
          lastLayers[operand] = op.layer;
    for (auto [index, tensor] : llvm::enumerate(outline.tensors))
      if (tensor.producer != kNone && tensor.dependence == Dependence::Data &&
          isa<FloatType>(tensor.type.getElementType()))
        for (unsigned layer = tensor.layer; layer < lastLayers[index]; ++layer)
          addBytes(get(layer, Figure::Crossing), index,
                   table.describe(index, Holder::Activation));
  }

  struct OpenKernel {
    Kernel kernel;
    llvm::SmallDenseSet<unsigned, 8> touched;
    unsigned op = 0;
    bool writes = false, isRepeated = false;
  };

  const Outline &outline;
  Digest &digest;
  Storage storage;
  Way serial;
  SmallVector<const Way *> ways;
  TermTable table;
  std::vector<Digest::Layer> layers;
  std::vector<bool> isRepeated;
  /// By the class of a row's choices: how many it has, of how many.
  DenseMap<unsigned, std::pair<int64_t, int64_t>> routes;
  /// Since the last barrier.
  std::map<Figure, OpenKernel> kernels;
  DenseSet<std::pair<unsigned, unsigned>> usedWeights;
  std::set<std::tuple<unsigned, unsigned, Figure>> reads;
  std::map<std::pair<unsigned, Figure>, double> largestBytes;
};

} // namespace

Digest::Digest(const Outline &outline, ArrayRef<Way> ways)
    : trains(outline.traits.trains),
      keepsGradients(outline.traits.keepsGradients),
      tileElements(outline.traits.tileElements) {
  for (const Way &way : ways)
    routes.push_back(way.routes);
  std::map<Layer, unsigned> known;
  for (Layer &layer : Digester(outline, ways, *this).run()) {
    auto [entry, isNew] = known.try_emplace(layer, kinds.size());
    if (isNew)
      kinds.push_back(std::move(layer));
    layers.push_back(entry->second);
  }
}

} // namespace shardwright::spmd::planner
