#include "shardwright/passes/codegen/schedule/storage.h"

namespace shardwright::schedule {

Storage::Storage(const Lifetimes &lifetimes) : all(lifetimes.all) {
  for (auto [id, lifetime] : llvm::enumerate(all)) {
    buffers.push_back({static_cast<LifetimeId>(id),
                       {{lifetime.begin, id}},
                       lifetime.avoidsArguments});
    bufferOf.push_back(id);
  }
  for (auto [a, b] : lifetimes.ties)
    merge(a, b);

  std::vector<Transfer> transfers = lifetimes.transfers;
  llvm::stable_sort(transfers, [](const Transfer &a, const Transfer &b) {
    return a.priority > b.priority;
  });
  for (const Transfer &transfer : transfers)
    if (canMerge(transfer.source, transfer.target))
      merge(transfer.source, transfer.target);

  for (auto [id, lifetime] : llvm::enumerate(all))
    for (LifetimeId input : lifetime.reusable)
      if (canMerge(input, id))
        merge(input, id);

  for (const PipelinedLoop &loop : lifetimes.pipelines)
    if (loop.lead + loop.lag > 0)
      joinRings(loop);
}

/// A buffer from the forward to the backward pass has `lead + 1` slots, and one
/// from there to the deferred pass `lag + 1`. If the second starts after the
/// first has ended, one ring with a slot less holds both.
void Storage::joinRings(const PipelinedLoop &loop) {
  // The times at which such buffers end or start, and which of the two it is.
  std::vector<std::tuple<int64_t, bool, LifetimeId>> events;
  for (auto [id, lifetime] : llvm::enumerate(all)) {
    auto [first, last] = getSpan(id);
    if (getOwner(id) != id || first <= loop.begin || last >= loop.end)
      continue;
    if (first < loop.turn && loop.turn < last && last < loop.handover)
      events.emplace_back(last, true, id);
    if (loop.turn < first && first < loop.handover && loop.handover < last)
      events.emplace_back(first, false, id);
  }
  llvm::sort(events);
  llvm::DenseMap<std::pair<mlir::Type, int64_t>, llvm::SmallVector<LifetimeId>>
      ended;
  for (auto [time, ends, id] : events) {
    mlir::RankedTensorType type = all[id].type;
    auto &equals = ended[{type.getElementType(), type.getNumElements()}];
    if (ends)
      equals.push_back(id);
    else if (!equals.empty() && canMerge(equals.back(), id))
      merge(equals.pop_back_val(), id);
  }
}

std::pair<int64_t, int64_t> Storage::getSpan(LifetimeId id) const {
  const auto &lifetimes = buffers[bufferOf[id]].lifetimes;
  return {lifetimes.begin()->first, all[lifetimes.rbegin()->second].end};
}

bool Storage::canFollow(LifetimeId earlier, LifetimeId later) const {
  return all[earlier].end < all[later].begin ||
         (all[earlier].end == all[later].begin &&
          llvm::is_contained(all[later].reusable, earlier));
}

bool Storage::canMerge(LifetimeId a, LifetimeId b) const {
  const Buffer *small = &buffers[bufferOf[a]], *large = &buffers[bufferOf[b]];
  const Lifetime &first = all[small->owner], &second = all[large->owner];
  if (small == large || first.isReadOnly || second.isReadOnly ||
      (first.home != Lifetime::Home::Anywhere &&
       second.home != Lifetime::Home::Anywhere))
    return false;
  if ((small->avoidsArguments && second.home == Lifetime::Home::Argument) ||
      (large->avoidsArguments && first.home == Lifetime::Home::Argument))
    return false;
  if (small->lifetimes.size() > large->lifetimes.size())
    std::swap(small, large);
  return llvm::all_of(small->lifetimes, [&](auto entry) {
    auto [begin, id] = entry;
    auto next = large->lifetimes.lower_bound(begin);
    return (next == large->lifetimes.end() || canFollow(id, next->second)) &&
           (next == large->lifetimes.begin() ||
            canFollow(std::prev(next)->second, id));
  });
}

void Storage::merge(LifetimeId a, LifetimeId b) {
  unsigned small = bufferOf[a], large = bufferOf[b];
  if (buffers[small].lifetimes.size() > buffers[large].lifetimes.size())
    std::swap(small, large);
  if (all[buffers[small].owner].home != Lifetime::Home::Anywhere)
    buffers[large].owner = buffers[small].owner;
  for (auto [begin, id] : buffers[small].lifetimes)
    bufferOf[id] = large;
  buffers[large].avoidsArguments |= buffers[small].avoidsArguments;
  buffers[large].lifetimes.merge(buffers[small].lifetimes);
}

} // namespace shardwright::schedule
