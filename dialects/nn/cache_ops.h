#ifndef SHARDWRIGHT_DIALECTS_NN_CACHE_OPS_H
#define SHARDWRIGHT_DIALECTS_NN_CACHE_OPS_H

#include "shardwright/dialects/nn/dialect.h"

#define GET_OP_CLASSES
#include "shardwright/dialects/nn/cache_ops.h.inc"

#endif // SHARDWRIGHT_DIALECTS_NN_CACHE_OPS_H
