#include "shardwright/runtime/bundle/mesh.h"

#include <ranges>

namespace shardwright::runtime {

int64_t rankCount(const Mesh &mesh) {
  int64_t count = 1;
  for (const MeshAxis &axis : mesh)
    count *= axis.size;
  return count;
}

Group worldGroup(int64_t ranks) { return {{1, ranks, "all ranks"}}; }

int64_t groupSize(const Group &group) {
  int64_t size = 1;
  for (const AxisRef &axis : group)
    size *= axis.size;
  return size;
}

int64_t positionIn(const Group &group, int64_t rank) {
  int64_t position = 0;
  for (const AxisRef &axis : group)
    position = position * axis.size + axis.coordinate(rank);
  return position;
}

int64_t rankAt(const Group &group, int64_t rank, int64_t position) {
  int64_t peer = rank;
  for (const AxisRef &axis : std::views::reverse(group)) {
    peer += (position % axis.size - axis.coordinate(rank)) * axis.stride;
    position /= axis.size;
  }
  return peer;
}

std::string toString(const Group &group) {
  std::string names;
  for (const AxisRef &axis : group)
    names += (names.empty() ? "" : ", ") + axis.name;
  return "{" + names + "}";
}

} // namespace shardwright::runtime
