#ifndef SHARDWRIGHT_PASSES_DEVICE_ROUTES_PASSES_H
#define SHARDWRIGHT_PASSES_DEVICE_ROUTES_PASSES_H

#include "shardwright/passes/common/pass.h"

namespace shardwright::nn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "shardwright/passes/device/routes/passes.h.inc"

} // namespace shardwright::nn

#endif // SHARDWRIGHT_PASSES_DEVICE_ROUTES_PASSES_H
