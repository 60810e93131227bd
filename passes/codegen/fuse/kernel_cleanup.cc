#include "shardwright/passes/codegen/fuse/kernel_cleanup.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace shardwright::fuse {

using Equivalence = OperationEquivalence;

namespace {
/// Ops that give the same results within one kernel.
struct SameComputation : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return Equivalence::computeHash(op, Equivalence::directHashValue,
                                    Equivalence::ignoreHashValue,
                                    Equivalence::IgnoreLocations);
  }
  static bool isEqual(Operation *a, Operation *b) {
    auto isMarker = [](Operation *op) {
      return op == getEmptyKey() || op == getTombstoneKey();
    };
    if (a == b || isMarker(a) || isMarker(b))
      return a == b;
    return Equivalence::isEquivalentTo(a, b, Equivalence::exactValueMatch,
                                       nullptr, Equivalence::IgnoreLocations);
  }
};
} // namespace

/// Unlike upstream's CSE, this knows that no store changes what a load reads.
static void simplify(exec::KernelOp kernel) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
  DenseSet<Operation *, SameComputation> known;
  for (Operation &op : llvm::make_early_inc_range(*kernel.getBody())) {
    auto [first, isNew] = known.insert(&op);
    if (isNew)
      continue;
    op.replaceAllUsesWith(*first);
    op.erase();
  }
}

static void prune(exec::LaunchOp launch, DraftKernels &drafts) {
  auto found = drafts.find(launch);
  OwningOpRef<exec::KernelOp> kernel = std::move(found->second);
  drafts.erase(found);
  Block *body = kernel->getBody();
  size_t numInputs = launch.getInputs().size();
  for (OpResult result : launch->getResults())
    if (result.use_empty())
      body->getArgument(numInputs + result.getResultNumber())
          .user_begin()
          ->erase();
  if (llvm::all_of(*body, [](Operation &op) {
        return op.getNumResults() > 0 || isa<exec::LimitOp>(op);
      }))
    body->clear();
  simplify(*kernel);

  SmallVector<Value> inputs, outputs, scalars, results;
  for (auto [index, operand] : llvm::enumerate(launch.getOperands())) {
    if (body->getArgument(index).use_empty())
      continue;
    if (index < numInputs) {
      inputs.push_back(operand);
    } else if (operand.getType().isIndex()) {
      scalars.push_back(operand);
    } else {
      outputs.push_back(operand);
      results.push_back(launch.getResult(index - numInputs));
    }
  }
  body->eraseArguments([](BlockArgument a) { return a.use_empty(); });
  if (!body->empty()) {
    auto pruned = OpBuilder(launch).create<exec::LaunchOp>(
        launch.getLoc(), ValueRange(outputs).getTypes(), launch.getKernel(),
        inputs, outputs, scalars);
    for (auto [old, result] : llvm::zip_equal(results, pruned.getResults()))
      old.replaceAllUsesWith(result);
    drafts[pruned] = std::move(kernel);
  }
  launch.erase();
}

static void removeDeadCode(Block &block, DraftKernels &drafts) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    for (Region &region : op.getRegions())
      if (!region.empty())
        removeDeadCode(region.front(), drafts);
    if (auto launch = dyn_cast<exec::LaunchOp>(op))
      prune(launch, drafts);
    else if (op.getNumRegions() == 0 && op.use_empty() &&
             (isa<exec::MatmulOp, exec::BuiltinOp>(op) ||
              wouldOpBeTriviallyDead(&op)))
      op.erase();
  }
}

/// The first element of `array` that the kernel touches, or 0 if that is known
/// only at run time.
static int64_t getFirstElement(BlockArgument array) {
  std::optional<int64_t> first;
  for (Operation *user : array.getUsers()) {
    exec::Access access = *exec::Access::of(user);
    if (access.displacement || access.mask ||
        llvm::any_of(access.strides, [](int64_t stride) { return stride < 0; }))
      return 0;
    first = std::min(access.offset, first.value_or(access.offset));
  }
  return first.value_or(0);
}

/// Lets the launch start each array where the kernel begins to use it. Each
/// layer's gradient has another offset in a bucket, and would otherwise need
/// kernels of its own.
static void hoistOffsets(exec::KernelOp kernel, exec::LaunchOp launch,
                         int64_t alignment) {
  SmallVector<int64_t> offsets;
  for (BlockArgument array : kernel.getArrays()) {
    int64_t step = std::max<int64_t>(
        alignment / exec::getElementBytes(getElementTypeOrSelf(array)), 1);
    int64_t offset = offsets.emplace_back(getFirstElement(array) / step * step);
    if (offset == 0)
      continue;
    for (Operation *user : array.getUsers())
      TypeSwitch<Operation *>(user)
          .Case<exec::LoadOp, exec::StoreOp, exec::AccumulateOp,
                exec::SumRowsOp>([&](auto access) {
            access.setOffset(access.getOffset() - offset);
          });
  }
  if (llvm::any_of(offsets, [](int64_t offset) { return offset != 0; }))
    launch->setDiscardableAttr(exec::kOffsetsAttr,
                               Builder(launch).getDenseI64ArrayAttr(offsets));
}

static size_t hashKernel(exec::KernelOp kernel) {
  llvm::hash_code hash =
      llvm::hash_combine(kernel.getRows(), kernel.getColumns());
  for (Operation &op : *kernel.getBody())
    hash = llvm::hash_combine(
        hash, Equivalence::computeHash(&op, Equivalence::ignoreHashValue,
                                       Equivalence::ignoreHashValue,
                                       Equivalence::IgnoreLocations));
  return hash;
}

static bool areEqual(exec::KernelOp a, exec::KernelOp b) {
  return a.getRows() == b.getRows() && a.getColumns() == b.getColumns() &&
         Equivalence::isRegionEquivalentTo(&a.getRegion(), &b.getRegion(),
                                           Equivalence::IgnoreLocations);
}

void finishKernels(func::FuncOp function, DraftKernels &drafts,
                   SymbolTable &symbols, int64_t alignment) {
  removeDeadCode(function.front(), drafts);

  std::unordered_map<size_t, SmallVector<exec::KernelOp, 1>> kernels;
  unsigned count = 0;
  for (auto earlier : function->getBlock()->getOps<exec::KernelOp>()) {
    kernels[hashKernel(earlier)].push_back(earlier);
    ++count;
  }
  function.walk([&](exec::LaunchOp launch) {
    OwningOpRef<exec::KernelOp> draft = std::move(drafts[launch]);
    hoistOffsets(*draft, launch, alignment);
    SmallVector<exec::KernelOp, 1> &similar = kernels[hashKernel(*draft)];
    auto *equal = llvm::find_if(
        similar, [&](exec::KernelOp other) { return areEqual(*draft, other); });
    if (equal == similar.end()) {
      draft->setName((draft->getName() + "_" + Twine(count++)).str());
      symbols.insert(*draft, function->getIterator());
      equal = &similar.emplace_back(draft.release());
    }
    launch.setKernel(equal->getName());
  });
  drafts.clear();
}

} // namespace shardwright::fuse
