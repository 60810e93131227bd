#ifndef SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_LOOP_H
#define SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_LOOP_H

#include "shardwright/dialects/nn/expansions/model.h"

namespace shardwright::nn {

/// Writes a loop from 0 up to `end`. `build` writes one turn, given its number
/// as an `index`, and updates the values. `carried` becomes the loop's results.
void buildLoop(GraphBuilder &g, int64_t end, int64_t step, Values &carried,
               llvm::function_ref<void(mlir::Value, Values &)> build);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_EXPANSIONS_LOOP_H
