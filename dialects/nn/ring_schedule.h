#ifndef SHARDWRIGHT_DIALECTS_NN_RING_SCHEDULE_H
#define SHARDWRIGHT_DIALECTS_NN_RING_SCHEDULE_H

// How attention's keys travel when they are split. The op's rule prices the
// schedule, and expansions/attention_ring.cc carries it out.

#include "shardwright/dialects/spmd/position.h"

namespace shardwright::nn {

enum class RingSchedule : uint8_t {
  /// Every shard of the keys visits every device.
  Full,
  /// Likewise, after a swap that evens out the work under a causal mask.
  Mirrored,
  /// A device fetches only the keys that a window reaches before its shard.
  Window,
};

/// `op` is attention or its gradient, before or after partitioning.
template <typename OpT>
RingSchedule chooseRingSchedule(OpT op) {
  spmd::Position position(op);
  auto getLength = [&](mlir::OpOperand &operand) {
    return position.operand(operand.getOperandNumber()).globalShape().end()[-2];
  };
  int64_t length = getLength(op.getQMutable());
  if (!op.getCausal() || op.getPenalty() ||
      length != getLength(op.getKMutable()))
    return RingSchedule::Full;
  // With a longer window, the last device would have more work than the mean of
  // a causal mask.
  return op.getWindow() && *op.getWindow() <= length / 2
             ? RingSchedule::Window
             : RingSchedule::Mirrored;
}

} // namespace shardwright::nn

#endif // SHARDWRIGHT_DIALECTS_NN_RING_SCHEDULE_H
