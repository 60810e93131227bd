#ifndef SHARDWRIGHT_DIALECTS_NN_OPS_H
#define SHARDWRIGHT_DIALECTS_NN_OPS_H

// Every nn op. A file that names few parses faster with their family's header.

#include "shardwright/dialects/nn/cache_ops.h"       // IWYU pragma: export
#include "shardwright/dialects/nn/custom_ops.h"      // IWYU pragma: export
#include "shardwright/dialects/nn/elementwise_ops.h" // IWYU pragma: export
#include "shardwright/dialects/nn/layout_ops.h"      // IWYU pragma: export
#include "shardwright/dialects/nn/linear_ops.h"      // IWYU pragma: export
#include "shardwright/dialects/nn/loss_ops.h"        // IWYU pragma: export
#include "shardwright/dialects/nn/neural_ops.h"      // IWYU pragma: export
#include "shardwright/dialects/nn/optimizer_ops.h"   // IWYU pragma: export
#include "shardwright/dialects/nn/routed_ops.h"      // IWYU pragma: export
#include "shardwright/dialects/nn/window_ops.h"      // IWYU pragma: export

#endif // SHARDWRIGHT_DIALECTS_NN_OPS_H
