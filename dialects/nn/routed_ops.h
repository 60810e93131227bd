#ifndef SHARDWRIGHT_DIALECTS_NN_ROUTED_OPS_H
#define SHARDWRIGHT_DIALECTS_NN_ROUTED_OPS_H

#include "shardwright/dialects/nn/dialect.h"

namespace shardwright::nn {

/// The parts of a route such as `bsk->e`, each of them letters of an einsum.
struct RouteLetters {
  explicit RouteLetters(llvm::StringRef route);

  bool hasExperts(llvm::StringRef term) const {
    return term.starts_with(experts);
  }
  bool hasSlots(llvm::StringRef term) const { return term.starts_with(ids); }
  /// What follows the experts, the tokens or the slots in `term`.
  llvm::StringRef getFeatures(llvm::StringRef term) const {
    return term.drop_front((hasExperts(term) ? experts
                            : hasSlots(term) ? ids
                                             : tokens)
                               .size());
  }

  /// The tokens and then the slots.
  llvm::StringRef ids;
  llvm::StringRef tokens;
  llvm::StringRef experts;
};

} // namespace shardwright::nn

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/routed_ops.h.inc"

#endif // SHARDWRIGHT_DIALECTS_NN_ROUTED_OPS_H
