#ifndef SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_CACHE_ATTENTION_H
#define SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_CACHE_ATTENTION_H

#include "shardwright/dialects/exec/program_ops.h"

namespace shardwright {

/// The builtin that both targets have for `nn.cache_attention`.
///
/// The *rows* of a key head are the queries of the heads that it serves: row
/// `i` is query `i / served` of the head `i % served` among those. A work item
/// takes `rows` of them through one of `parts` equal ranges of the first
/// `length` keys. For each row it writes to `out [b, h, s, parts, e + 2]`
///
/// - the sum of the values, each weighted by `exp(score - peak)`,
/// - the peak, which is the largest score, or minus infinity if there is none,
/// - the total of those weights.
///
/// Items are numbered by batch, key head, rows and part, the last fastest.
struct CacheAttention {
  static constexpr llvm::StringLiteral kKind = "cache_attention";

  /// The answer of `Target::findKernel`, if `op` is one that the builtin takes.
  static mlir::ArrayAttr findKernel(mlir::Operation *op);

  explicit CacheAttention(exec::BuiltinOp op);

  int64_t countItems() const { return batch * groups * tiles * parts; }

  /// In the order of the kernel's pointers.
  llvm::SmallVector<exec::View> views;
  exec::View q, k, v, out;
  std::optional<exec::View> mask;
  int64_t batch, groups, served, queries, capacity, keyWidth, valueWidth;
  int64_t rows, tiles, parts;
  double scale;
};

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_CODEGEN_BUNDLE_CACHE_ATTENTION_H
