#include "shardwright/passes/codegen/fuse/kernel_groups.h"

using namespace mlir;

namespace shardwright::fuse {

/// Bounds on a kernel's registers and compile time.
constexpr size_t kMaxTasks = 24;
constexpr size_t kMaxBuffers = 32;
constexpr int64_t kMaxCost = 2048;
/// How many earlier groups that read the same input a task tries to join.
constexpr size_t kMaxSiblings = 4;

Runs Task::getRuns(const Layout &layout) const {
  Runs runs = layout.getRuns(shape);
  appendRun(runs, {scale, 0});
  return runs;
}

Shape Group::getShape() const {
  Shape shape;
  int64_t outer = points;
  for (int64_t inner : llvm::reverse(breaks)) {
    if (inner != outer)
      shape.push_back(outer / inner);
    outer = inner;
  }
  return shape;
}

static SmallVector<const Expression *> getLoads(const Task &task) {
  SmallVector<const Expression *> loads;
  forEachNode({task.value, task.displacement, task.mask},
              [&](const Expression &node) {
                if (node.buffer)
                  loads.push_back(&node);
              });
  return loads;
}

static Group makeGroup(const Task &task) {
  Group group{{task}, countElements(task.shape), task.columns};
  group.breaks = {1, group.columns, group.points};
  auto addBreaks = [&](const Layout &layout) {
    int64_t points = group.points;
    for (Run run : task.getRuns(layout))
      group.breaks.insert(points /= run.size);
  };
  forEachNode({task.value, task.displacement, task.mask},
              [&](const Expression &node) {
                group.cost += node.cost;
                if (node.hasLayout())
                  addBreaks(node.layout);
                if (node.buffer)
                  group.buffers.insert(node.buffer);
              });
  if (task.destination.buffer) {
    addBreaks(task.destination.layout);
    group.buffers.insert(task.destination.buffer);
  }
  if (task.limit.buffer)
    group.buffers.insert(task.limit.buffer);
  group.open =
      task.kind != Task::Kind::Scan && task.kind != Task::Kind::Accumulate;
  return group;
}

/// What `group`'s tasks must be scaled by to join `other`; 0 if they cannot.
static int64_t getScale(const Group &group, const Group &other) {
  if (group.points == other.points)
    return group.columns == 1 || other.columns == 1 ||
           group.columns == other.columns;
  if (group.points > other.points)
    return 1;
  bool perRow =
      group.columns == 1 && group.points * other.columns == other.points;
  return perRow ? other.columns : 0;
}

static Runs scaleRuns(Runs runs, int64_t scale) {
  appendRun(runs, {scale, 0});
  return runs;
}

/// Moves `earlier` into `latest`, whose last task is `task`.
bool KernelGroups::tryJoin(Group &earlier, Group &latest, const Task &task) {
  int64_t earlierScale = getScale(earlier, latest);
  int64_t latestScale = getScale(latest, earlier);
  if (!earlier.open || !latest.open || !earlierScale || !latestScale ||
      earlier.tasks.front().limit != task.limit ||
      (scalarsApart && earlier.points == 1 && latest.points > 1) ||
      earlier.tasks.size() + latest.tasks.size() > kMaxTasks ||
      earlier.buffers.size() + latest.buffers.size() > kMaxBuffers ||
      earlier.cost + latest.cost > kMaxCost)
    return false;

  for (const Expression *load : getLoads(task))
    for (const Task &writer : earlier.tasks) {
      const Destination &stored = writer.destination;
      if (stored.buffer == load->buffer &&
          (stored.init || writer.kind == Task::Kind::SumRows ||
           !load->isView() || !load->layout.startsAtZero() ||
           !stored.layout.startsAtZero() ||
           scaleRuns(task.getRuns(load->layout), latestScale) !=
               scaleRuns(writer.getRuns(stored.layout), earlierScale)))
        return false;
    }

  std::set<int64_t> breaks = {1};
  for (int64_t points : earlier.breaks)
    breaks.insert(points * earlierScale);
  for (int64_t points : latest.breaks)
    breaks.insert(points * latestScale);
  if (std::adjacent_find(breaks.begin(), breaks.end(),
                         [](int64_t a, int64_t b) { return b % a != 0; }) !=
      breaks.end())
    return false;

  for (Task &moved : earlier.tasks)
    moved.scale *= earlierScale;
  for (Task &kept : latest.tasks)
    kept.scale *= latestScale;
  latest.tasks.insert(latest.tasks.begin(), earlier.tasks.begin(),
                      earlier.tasks.end());
  latest.points = std::max(latest.points, earlier.points);
  latest.columns = std::max(latest.columns, earlier.columns);
  latest.cost += earlier.cost;
  latest.breaks = std::move(breaks);
  latest.buffers.insert_range(earlier.buffers);
  earlier = {.open = false};
  return true;
}

/// Whether `group` reads all that `load` does, in the same order.
static bool streamsAlike(const Group &group, const Task &task,
                         const Expression &load) {
  Runs runs = task.getRuns(load.layout);
  return llvm::any_of(group.tasks, [&](const Task &other) {
    return llvm::any_of(getLoads(other), [&](const Expression *otherLoad) {
      return otherLoad->buffer == load.buffer && otherLoad->isView() &&
             otherLoad->layout.offset == load.layout.offset &&
             other.getRuns(otherLoad->layout) == runs;
    });
  });
}

void KernelGroups::postpone(const Task &task) {
  postponed.insert({task.destination.buffer, task});
}

void KernelGroups::addPostponed(Buffer *buffer) {
  auto *found = postponed.find(buffer);
  if (found == postponed.end())
    return;
  Task task = std::move(found->second);
  postponed.erase(found);
  addNow(task);
}

void KernelGroups::add(const Task &task) {
  // What only goes on with a postponed result waits with it, such as the update
  // of a bias.
  auto waitsFor = [&](const Expression *load) {
    const auto *found = postponed.find(load->buffer);
    return found != postponed.end() &&
           countElements(task.shape) <= countElements(found->second.shape);
  };
  if (task.destination.buffer && !task.destination.init &&
      llvm::any_of(getLoads(task), waitsFor))
    return postpone(task);
  addNow(task);
}

void KernelGroups::addNow(const Task &task) {
  SmallVector<const Expression *> loads = getLoads(task);
  addPostponed(task.destination.init);
  addPostponed(task.limit.buffer);
  for (const Expression *load : loads)
    addPostponed(load->buffer);

  Group group = makeGroup(task);
  for (Buffer *needed : {task.destination.init, task.limit.buffer})
    if (auto writer = writers.find(needed); writer != writers.end())
      groups[writer->second].open = false;

  SmallVector<size_t> producers;
  for (const Expression *load : loads)
    if (auto writer = writers.find(load->buffer); writer != writers.end())
      producers.push_back(writer->second);
  // Producers that reduce go first: a group with fewer points can join only as
  // one value per row, so the rows must be known by then.
  llvm::stable_sort(producers, [&](size_t a, size_t b) {
    return groups[a].columns > groups[b].columns;
  });
  for (size_t producer : producers)
    if (!tryJoin(groups[producer], group, group.tasks.back()))
      groups[producer].open = false;

  for (const Expression *load : loads) {
    if (!load->isView() ||
        load->layout.countDistinct(task.shape) != group.points)
      continue;
    for (size_t sibling : readers.lookup(load->buffer))
      if (groups[sibling].open &&
          streamsAlike(groups[sibling], group.tasks.back(), *load))
        tryJoin(groups[sibling], group, group.tasks.back());
  }
  groups.push_back(std::move(group));
  record(groups.size() - 1);
}

void KernelGroups::record(size_t index) {
  for (const Task &task : groups[index].tasks)
    if (task.destination.buffer)
      writers[task.destination.buffer] = index;
  for (Buffer *buffer : groups[index].buffers) {
    SmallVector<size_t, 4> &list = readers[buffer];
    llvm::erase_if(list, [&](size_t reader) { return !groups[reader].open; });
    if (list.size() == kMaxSiblings)
      list.erase(list.begin());
    list.push_back(index);
  }
}

std::vector<Group> KernelGroups::take() {
  for (auto &[buffer, task] : postponed.takeVector())
    addNow(task);
  llvm::erase_if(groups,
                 [](const Group &group) { return group.tasks.empty(); });
  writers.clear();
  readers.clear();
  return std::exchange(groups, {});
}

} // namespace shardwright::fuse
