#ifndef SHARDWRIGHT_PASSES_CODEGEN_FUSE_KERNEL_GROUPS_H
#define SHARDWRIGHT_PASSES_CODEGEN_FUSE_KERNEL_GROUPS_H

#include "shardwright/dialects/exec/dialect.h"
#include "shardwright/passes/codegen/fuse/expression.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <set>

namespace shardwright::fuse {

/// The place of a tensor's elements in a buffer that is being written.
struct Destination {
  Buffer *buffer = nullptr;
  Layout layout;
  /// What the buffer held before, if that matters.
  Buffer *init = nullptr;
};

/// Says that of `rows` equal parts of some points, in row-major order, only the
/// first `buffer[offset]` matter. Without a buffer, all do.
struct Limit {
  bool operator==(const Limit &) const = default;

  Buffer *buffer = nullptr;
  int64_t offset = 0, rows = 0;
};

/// Evaluates an expression at each point of a shape, and does one thing with
/// it.
struct Task {
  enum class Kind : uint8_t { Store, Reduce, Scan, Accumulate, SumRows, Check };

  /// The layout's runs over the points of the kernel.
  Runs getRuns(const Layout &layout) const;

  Kind kind;
  /// The op that the task comes from.
  mlir::Operation *origin;
  Shape shape;
  const Expression *value;
  Destination destination;
  /// The points of a row, which are the last dimensions of `shape`.
  int64_t columns = 1;
  exec::Combiner combiner = exec::Combiner::Sum;
  /// Of the destination's address, in a scatter.
  const Expression *displacement = nullptr;
  const Expression *mask = nullptr;
  mlir::StringAttr message;
  /// The kernel's points for each of the task's: 1, or a whole row.
  int64_t scale = 1;
  /// The same for all tasks of a group.
  Limit limit;
};

/// The tasks of one kernel.
struct Group {
  /// Row dimensions, then column dimensions, fine enough for every layout.
  Shape getShape() const;

  /// Each comes after those whose results it loads.
  std::vector<Task> tasks;
  int64_t points = 1;
  int64_t columns = 1;
  /// Of all the tasks' expressions.
  int64_t cost = 0;
  /// The numbers of points after which some layout changes its stride. Each
  /// divides the next.
  std::set<int64_t> breaks;
  llvm::SmallSetVector<Buffer *, 8> buffers;
  bool open = true;
};

/// Collects tasks into kernels.
///
/// A group is open until a task outside it loads one of its results. A new task
/// joins the open groups whose results it loads, provided that each point loads
/// just what the same point, or its row, has stored. It also joins a group that
/// streams through the same input. A group runs where its last task was added;
/// as nothing outside an open group depends on it, that order is sound.
///
/// In `s = reduce(x); m = s / n; y = x - m` on [4, 8], the task for `m` has 4
/// points. Scaled by 8, it loads `s` with the runs (4 by 1, 8 by 0), which are
/// those of the reduction's store; so does `y`. All three make one kernel.
class KernelGroups {
public:
  /// With `scalarsApart`, a group of one point joins no later, larger one. All
  /// points would read the scalar that one of them updates, which takes a copy.
  explicit KernelGroups(bool scalarsApart) : scalarsApart(scalarsApart) {}

  void add(const Task &task);
  /// Adds `task` only when a larger one loads its result, or at `take`. Until
  /// then the groups whose results it loads stay open.
  void postpone(const Task &task);

  /// Gives up the groups, in the order in which they must run.
  std::vector<Group> take();

private:
  bool tryJoin(Group &earlier, Group &latest, const Task &task);
  void record(size_t index);
  void addNow(const Task &task);
  void addPostponed(Buffer *buffer);

  bool scalarsApart;
  /// Those that were joined to a later one are left empty.
  std::vector<Group> groups;
  llvm::MapVector<Buffer *, Task> postponed;
  llvm::DenseMap<Buffer *, size_t> writers;
  llvm::DenseMap<Buffer *, llvm::SmallVector<size_t, 4>> readers;
};

} // namespace shardwright::fuse

#endif
