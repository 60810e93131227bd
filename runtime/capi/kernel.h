/* The C ABI of a custom op's own kernel. A kernel needs this header and links
 * nothing.
 *
 * Each device calls the kernel on its shards. Devices may be threads of one
 * process, so calls can overlap. A gradient kernel has the same type: its
 * inputs are the op's operands and then the gradient of each float result, and
 * its outputs the gradient of each float operand. */

#ifndef SHARDWRIGHT_RUNTIME_CAPI_KERNEL_H
#define SHARDWRIGHT_RUNTIME_CAPI_KERNEL_H

/* NOLINTBEGIN(modernize-*): this is C. */

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One device's part of a tensor. The arrays have `rank` entries. */
typedef struct SwShard {
  /* Row-major in `shape`, on the device. Inputs are read-only. An output
   * overlaps no other shard, and holds anything at first. */
  void *data;
  /* "bool" (one byte), "i8", "i16", "i32", "i64", "f16", "bf16" or "f32". */
  const char *type;
  int64_t rank;
  /* The buffer's sizes, which are the same on every device. */
  const int64_t *shape;
  /* How much of each dimension is valid; it may be 0. The rest is padding,
   * which may hold anything, NaN included, and need not be written. */
  const int64_t *extents;
  /* Where the shard begins in the whole tensor, and that tensor's sizes. */
  const int64_t *offsets;
  const int64_t *wholeShape;
} SwShard;

/* An integer, boolean or float attribute of the op. */
typedef struct SwAttribute {
  const char *name;
  double real;
  /* 0 for a float. */
  int64_t integer;
} SwAttribute;

/* All of it, apart from the shards' data, is host memory that lives until the
 * kernel returns. Later versions only append fields. */
typedef struct SwKernelCall {
  /* SW_KERNEL_ABI_VERSION of the runtime. */
  int64_t version;
  int64_t inputCount;
  const SwShard *inputs;
  int64_t outputCount;
  const SwShard *outputs;
  /* Sorted by name. */
  int64_t attributeCount;
  const SwAttribute *attributes;
  /* NULL on the CPU, where the work is done when the kernel returns. With CUDA
   * it is the CUstream of the current context on which to queue all work. The
   * stream may be capturing a graph that later steps replay without a call, so
   * the kernel must not synchronize or allocate. */
  void *stream;
} SwKernelCall;

#define SW_KERNEL_ABI_VERSION 1

/* Returns NULL, or a message that outlives the call and fails the step. */
typedef const char *SwKernel(const SwKernelCall *call);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif /* SHARDWRIGHT_RUNTIME_CAPI_KERNEL_H */
