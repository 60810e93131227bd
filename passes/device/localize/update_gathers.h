#ifndef SHARDWRIGHT_PASSES_DEVICE_LOCALIZE_UPDATE_GATHERS_H
#define SHARDWRIGHT_PASSES_DEVICE_LOCALIZE_UPDATE_GATHERS_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace shardwright::nn {

/// The ops that make a parameter's next value from each device's share of it.
struct UpdateGather {
  /// The views of the share. Then the first all-gather, and the views and
  /// further gathers that follow it. All are in order.
  llvm::SmallVector<mlir::Operation *> before, rest;
  mlir::Operation *collective = nullptr;
  /// The op before which they should stand, which belongs to no such gather.
  mlir::Operation *place = nullptr;
};

/// In the order of their places. A gather needs its update, and that the
/// gradient's reduction. So as not to end that reduction's overlap with the
/// backward pass, a gather's place is just before the next collective. If none
/// follows, it is right after the update, and overlaps the next update.
std::vector<UpdateGather> findUpdateGathers(mlir::FunctionOpInterface function);

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_LOCALIZE_UPDATE_GATHERS_H
