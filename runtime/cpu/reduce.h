#ifndef SHARDWRIGHT_RUNTIME_CPU_REDUCE_H
#define SHARDWRIGHT_RUNTIME_CPU_REDUCE_H

#include "shardwright/runtime/bundle/schedule.h"

#include <span>

namespace shardwright::runtime {

/// Combines the elements [begin, end) of the inputs, in the order given, into
/// the same elements of each output. An output may be an input. 16-bit floats
/// are combined in f32 and rounded once.
void reduceElements(Reduction reduction, ElementType type,
                    std::span<const std::byte *const> inputs,
                    std::span<std::byte *const> outputs, int64_t begin,
                    int64_t end);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_CPU_REDUCE_H
