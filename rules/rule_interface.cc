#include "shardwright/rules/rule_interface.h"

#include "shardwright/rules/rule_interface.cc.inc"
