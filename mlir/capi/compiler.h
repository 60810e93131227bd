// The C API of the compiler, in libshardwright_compiler.so.
//
//   ShardwrightCompiler *compiler = shardwrightCompilerCreate();
//   if (!shardwrightCompilerShard(compiler, ir, "gpt.mlir", plan, "plan.yaml",
//                                 "cpu", "") ||
//       !shardwrightCompilerWriteBundle(compiler, "gpt.bundle"))
//     fputs(shardwrightCompilerErrors(compiler), stderr);
//   shardwrightCompilerDestroy(compiler);
//
// All strings are UTF-8 and end with a zero byte. A returned string belongs to
// the compiler and lasts until the next call that can fail. A failed call
// leaves the compiler as it was. One thread at a time may use a compiler;
// different compilers are independent.

#ifndef SHARDWRIGHT_MLIR_CAPI_COMPILER_H
#define SHARDWRIGHT_MLIR_CAPI_COMPILER_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ShardwrightCompiler ShardwrightCompiler;

/// The release, such as "0.1.0".
const char *shardwrightCompilerVersion(void);

ShardwrightCompiler *shardwrightCompilerCreate(void);

/// Accepts null.
void shardwrightCompilerDestroy(ShardwrightCompiler *compiler);

/// Parses and verifies `ir`, and prints it in its readable syntax, with its
/// locations. Null on failure.
const char *shardwrightCompilerPrint(ShardwrightCompiler *compiler,
                                     const char *ir, const char *irName);

/// Turns a model for one device into the program that every rank runs, without
/// generating code. `ir` is MLIR text with a function `@main`; `plan` is YAML
/// or JSON as in docs/plan.md, and may be empty. Diagnostics use the two names
/// as file names. `target` is "cpu" or "cuda". `architectures` is a list such
/// as "sm_80,sm_90" for CUDA; empty selects the default.
///
/// The calls below work on the last program that succeeded.
bool shardwrightCompilerShard(ShardwrightCompiler *compiler, const char *ir,
                              const char *irName, const char *plan,
                              const char *planName, const char *target,
                              const char *architectures);

/// The report of docs/report.md, or null on failure. `format` is "json",
/// "table" or "html".
const char *shardwrightCompilerReport(ShardwrightCompiler *compiler,
                                      const char *format);

/// The chain from an annotation to the sharding of the argument or result
/// `name`, or null on failure.
const char *shardwrightCompilerExplain(ShardwrightCompiler *compiler,
                                       const char *name);

/// Generates kernels and writes the bundle as the folder `path`, whole or not
/// at all.
bool shardwrightCompilerWriteBundle(ShardwrightCompiler *compiler,
                                    const char *path);

/// The errors of the last call that can fail, as `file:line:column: error: ...`
/// lines with their notes. Empty if it succeeded.
const char *shardwrightCompilerErrors(const ShardwrightCompiler *compiler);

/// That call's warnings, in the same form, with an empty line between two.
const char *shardwrightCompilerWarnings(const ShardwrightCompiler *compiler);

#ifdef __cplusplus
} // extern "C"
#endif

#endif // SHARDWRIGHT_MLIR_CAPI_COMPILER_H
