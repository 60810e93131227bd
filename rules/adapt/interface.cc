#include "shardwright/rules/adapt/interface.h"

#include "shardwright/rules/adapt/interface.cc.inc"
