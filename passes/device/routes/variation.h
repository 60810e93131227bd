#ifndef SHARDWRIGHT_PASSES_DEVICE_ROUTES_VARIATION_H
#define SHARDWRIGHT_PASSES_DEVICE_ROUTES_VARIATION_H

#include "shardwright/dialects/spmd/mesh.h"

#include <map>

namespace shardwright::nn {

/// Tells which values of a partitioned function, which no longer have their
/// shardings, are the same on all devices along an axis. No op may be erased
/// while it is in use.
class Variation {
public:
  explicit Variation(const spmd::Mesh &mesh) : mesh(mesh) {}

  /// True also where that is unknown, as for the results of control flow.
  bool mayVary(mlir::Value value, spmd::Axis axis);

private:
  /// The answer, unless it depends on the operands of the value's op.
  std::optional<bool> decide(mlir::Value value, spmd::Axis axis) const;
  bool mentions(mlir::Attribute attribute, spmd::Axis axis) const;

  spmd::Mesh mesh;
  std::map<spmd::Axis, llvm::DenseMap<mlir::Value, bool>> known;
};

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_ROUTES_VARIATION_H
