#include "shardwright/passes/sharding/planner/terms.h"

using namespace mlir;

namespace shardwright::spmd::planner {

void accumulate(Sum &sum, unsigned term, double coefficient) {
  auto place = llvm::partition_point(
      sum, [&](const auto &entry) { return entry.first < term; });
  if (place == sum.end() || place->first != term)
    place = sum.emplace(place, term, 0);
  place->second += coefficient;
}

unsigned TermTable::add(Term term) {
  auto [entry, isNew] = numbers.try_emplace(std::move(term), terms.size());
  if (isNew)
    terms.push_back(entry->first);
  return entry->second;
}

Extent TermTable::describe(unsigned tensor, Extent::Holder holder,
                           std::vector<Split> Way::*splits, bool whole) const {
  ArrayRef<int64_t> sizes = outline.tensors[tensor].shape;
  Extent extent{{sizes.vec()}, holder};
  extent.shape.splits.reserve(ways.size());
  for (const Way *way : ways)
    extent.shape.splits.push_back((way->*splits)[tensor]);
  if (whole)
    extent.shape.splits.back() = kWhole;
  return extent;
}

Shape TermTable::describeFactors(
    unsigned op, function_ref<bool(const Factor &)> accept) const {
  Shape shape;
  for (const Factor &factor : outline.ops[op].rule->factors)
    shape.sizes.push_back(accept(factor) ? std::max<int64_t>(factor.size, 1)
                                         : 1);
  for (const Way *way : ways)
    shape.splits.push_back(way->factors[op]);
  return shape;
}

Shape TermTable::describeFactor(const Outline::Op &op, unsigned factor) const {
  Shape shape{{std::max<int64_t>(op.rule->factors[factor].size, 1)},
              std::vector(ways.size(), kWhole)};
  for (auto [slot, tensor] : llvm::enumerate(op.rule->tensors)) {
    const DimFactors *dim = llvm::find(tensor.dims, DimFactors{factor});
    if (dim == tensor.dims.end())
      continue;
    for (auto [way, split] : llvm::zip(ways, shape.splits))
      if (way->slots[op.firstSlot + slot].dim == dim - tensor.dims.begin())
        split = 0;
    break;
  }
  return shape;
}

/// The two operands that have most of the product's factors.
static std::pair<const TensorFactors *, const TensorFactors *>
findMatrices(const OpRule &rule) {
  auto count = [&](const TensorFactors *tensor) {
    return llvm::count_if(llvm::seq(rule.factors.size()), [&](size_t factor) {
      return rule.factors[factor].inProduct && tensor->has(factor);
    });
  };
  SmallVector<const TensorFactors *> operands(llvm::make_pointer_range(
      rule.numOperands == 0 ? rule.results() : rule.operands()));
  llvm::stable_sort(operands, [&](const auto *a, const auto *b) {
    return std::min<int64_t>(count(a), 2) > std::min<int64_t>(count(b), 2);
  });
  return {operands.front(), operands[operands.size() > 1]};
}

unsigned TermTable::addProduct(unsigned index) {
  using Part = Product::Part;
  const Outline::Op &op = outline.ops[index];
  const OpRule &rule = *op.rule;
  OpWork work =
      outline.traits.getWork ? outline.traits.getWork(op.operation) : OpWork();
  auto [first, second] = findMatrices(rule);
  Product product{
      .shape = describeFactors(
          index, [](const Factor &factor) { return factor.inProduct; }),
      .count = work.products,
      .isAttention = work.isAttention,
      .isTiled = describeTiled(index).has_value()};
  product.operands = first->type && getElementBytes(first->type) <= 2
                         ? ProductWork::Operands::Half
                     : outline.traits.tf32 ? ProductWork::Operands::Tf32
                                           : ProductWork::Operands::F32;
  for (auto [id, factor] : llvm::enumerate(rule.factors)) {
    bool isKept = !factor.inner && !rule.results().empty() &&
                  rule.results().front().has(id);
    bool isSummed = product.isTiled ? factor.inner : !isKept;
    Part part = isSummed           ? Part::Depth
                : !first->has(id)  ? Part::Columns
                : !second->has(id) ? Part::Rows
                                   : Part::Batch;
    product.parts.push_back(factor.routed      ? Part::Routed
                            : factor.inProduct ? part
                                               : Part::None);
  }
  if (std::optional<unsigned> destination = rule.findDestination()) {
    product.groups = describeFactor(op, *destination);
    product.shape.sizes[*destination] = product.groups.sizes.front();
    product.parts[*destination] = Part::Destination;
  }
  return add(std::move(product));
}

std::optional<Extent> TermTable::describeTiled(unsigned op) const {
  if (llvm::none_of(outline.ops[op].rule->factors,
                    [](const Factor &factor) { return factor.inner; }))
    return std::nullopt;
  return Extent{describeFactors(op, [](const Factor &factor) {
    return factor.inProduct && !factor.inner;
  })};
}

std::optional<Exchange> TermTable::describeExchange(unsigned index,
                                                    unsigned slot) {
  const Outline::Op &op = outline.ops[index];
  unsigned tensor = op.tensors[slot];
  auto getSlot = [&](const Way *way) {
    return way->slots[op.firstSlot + slot];
  };
  if (llvm::all_of(ways.drop_back(), [&](const Way *way) {
        return getSlot(way).change == Change::None;
      }))
    return std::nullopt;

  const Outline::Tensor &described = outline.tensors[tensor];
  Exchange exchange{.elementBytes =
                        static_cast<double>(getElementBytes(described.type))};
  Extent extent = describe(tensor, Extent::Holder::Activation);
  for (auto [way, split] : llvm::zip(ways, extent.shape.splits)) {
    auto [dim, change] = getSlot(way);
    exchange.changes.push_back(change);
    split = change == Change::ReduceScatter ? kWhole : dim;
  }
  exchange.extent = add(std::move(extent));
  if (op.isBackward && exchange.changes.back() == Change::AllReduce)
    exchange.purpose = Exchange::Purpose::Gradient;

  if (llvm::is_contained(exchange.changes, Change::Route))
    for (auto [id, factor] : llvm::enumerate(op.rule->factors))
      if (factor.routed && !op.rule->tensors[slot].has(id))
        exchange.copies *= static_cast<double>(factor.size);
  if (llvm::is_contained(exchange.changes, Change::Ring)) {
    const Ring &ring = *op.rule->ring;
    exchange.travels = op.rule->tensors[slot].has(ring.traveller);
    exchange.isMirrored = ring.mirrored;
    if (ring.relief)
      exchange.relief = add(Extent{describeFactor(op, *ring.relief)});
  }
  return exchange;
}

} // namespace shardwright::spmd::planner
