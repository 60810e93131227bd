#include "shardwright/dialects/spmd/interfaces.h"

#include "shardwright/dialects/spmd/interfaces.cc.inc"
