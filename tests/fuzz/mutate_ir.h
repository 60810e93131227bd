#ifndef SHARDWRIGHT_TESTS_FUZZ_MUTATE_IR_H
#define SHARDWRIGHT_TESTS_FUZZ_MUTATE_IR_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace shardwright::fuzz {

/// One change to IR text, or to the passes on its first line. It changes whole
/// tokens, shardings and lines, so that the result is often valid still.
std::string mutateIr(llvm::StringRef text, unsigned seed);

} // namespace shardwright::fuzz

#endif // SHARDWRIGHT_TESTS_FUZZ_MUTATE_IR_H
