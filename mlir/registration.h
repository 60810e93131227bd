#ifndef SHARDWRIGHT_MLIR_REGISTRATION_H
#define SHARDWRIGHT_MLIR_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace shardwright {

/// Adds the project's dialects, the upstream ones that its IR uses, and the
/// built-in sharding rules.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes the project's passes and pipelines, and upstream's general
/// transformations, available by name.
void registerPasses();

} // namespace shardwright

#endif // SHARDWRIGHT_MLIR_REGISTRATION_H
