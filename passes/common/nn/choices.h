#ifndef SHARDWRIGHT_PASSES_COMMON_NN_CHOICES_H
#define SHARDWRIGHT_PASSES_COMMON_NN_CHOICES_H

#include "mlir/IR/Value.h"

#include <optional>

namespace shardwright {

/// Indices that pick `count` different ones of `options` elements in each row.
struct Choice {
  int64_t count;
  int64_t options;
};

/// Knows the indices of `nn.top_k` and `nn.argmax`, through reshapes and casts.
std::optional<Choice> findChoice(mlir::Value indices);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_COMMON_NN_CHOICES_H
