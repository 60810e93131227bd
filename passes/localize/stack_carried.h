#ifndef SHARDWRIGHT_PASSES_LOCALIZE_STACK_CARRIED_H
#define SHARDWRIGHT_PASSES_LOCALIZE_STACK_CARRIED_H

#include "shardwright/dialects/spmd/mesh.h"

namespace shardwright::nn {

/// Makes `loop` carry each tensor for all positions of the serial `axis`,
/// stacked along a new dimension, so that what it carries no longer varies.
void stackCarriedTensors(mlir::Operation *loop, const spmd::Mesh &mesh,
                         spmd::Axis axis);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_LOCALIZE_STACK_CARRIED_H
