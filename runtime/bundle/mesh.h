#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_MESH_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_MESH_H

#include <cstdint>
#include <string>
#include <vector>

namespace shardwright::runtime {

struct MeshAxis {
  std::string name;
  int64_t size = 1;

  bool operator==(const MeshAxis &) const = default;
};

/// Ranks are numbered row-major: the last axis varies fastest. A mesh without
/// axes has one rank.
using Mesh = std::vector<MeshAxis>;

/// An axis of the mesh or a sub-axis. The name is only for messages.
struct AxisRef {
  int64_t stride = 1;
  int64_t size = 1;
  std::string name;

  int64_t coordinate(int64_t rank) const { return rank / stride % size; }

  bool operator==(const AxisRef &other) const {
    return stride == other.stride && size == other.size;
  }
};

/// Axes, major first. As a group, it stands for the ranks that differ only on
/// these axes; a rank's position is the number that its coordinates spell. On
/// the mesh [x=2, y=2] the group {y, x} has the ranks 0, 2, 1, 3 in that order.
using Group = std::vector<AxisRef>;

int64_t rankCount(const Mesh &mesh);

/// The group of all `ranks` ranks, in their own order.
Group worldGroup(int64_t ranks);

int64_t groupSize(const Group &group);

/// The position of `rank` in its instance of `group`.
int64_t positionIn(const Group &group, int64_t rank);

/// The rank at `position` in the instance of `group` that holds `rank`.
int64_t rankAt(const Group &group, int64_t rank, int64_t position);

/// "{data, model}".
std::string toString(const Group &group);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_MESH_H
