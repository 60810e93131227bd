#ifndef SHARDWRIGHT_PASSES_IMPORT_CUSTOM_RULE_TEXT_H
#define SHARDWRIGHT_PASSES_IMPORT_CUSTOM_RULE_TEXT_H

// The rules of `nn.custom` ops.

#include "shardwright/rules/op_rule.h"

#include <string>

namespace shardwright::nn {

/// `rule` in the notation, for its own shapes alone. It is positional, and lets
/// the op gain scalar operands, such as a random key.
std::string writeCustomRule(const spmd::OpRule &rule);

/// Makes the factors of size 1 whole, as they must be for an op with a body. To
/// split one saves nothing, and the ops of a body cannot tell it from the
/// dimensions that they broadcast, cut out or add.
void keepSinglesWhole(spmd::OpRule &rule);

/// The rule of the op that takes `forward`'s operands and the gradients of the
/// results `given`, and returns the gradients of the operands `wanted`.
///
/// If each device computes a part or a term of the results from its shards, the
/// same device computes a part or a term of each gradient. The gradient of a
/// maximum needs the whole one, so such factors are not split. Along a window
/// or a scan it needs other shards, which only the ops of a body can fetch.
spmd::OpRule deriveGradientRule(const spmd::OpRule &forward,
                                llvm::ArrayRef<unsigned> given,
                                llvm::ArrayRef<unsigned> wanted, bool hasBody);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_IMPORT_CUSTOM_RULE_TEXT_H
