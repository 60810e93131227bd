#include "shardwright/passes/input/input.h"

#include "shardwright/passes/input/nesting.h"
#include "shardwright/passes/input/passes.h"
#include "shardwright/passes/sharding/size_limits.h"
#include "shardwright/rules/text.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace shardwright {

#define GEN_PASS_DEF_VERIFYLIMITSPASS
#include "shardwright/passes/input/passes.h.inc"

FailureOr<std::string> decodeIr(StringRef contents, StringRef fileName,
                                MLIRContext *context) {
  if (isBytecode(llvm::MemoryBufferRef(contents, fileName)))
    return contents.str();
  std::string text = decodeText(contents);
  std::optional<size_t> offset = findDeepNesting(text, kMaxNesting);
  if (!offset)
    return text;
  StringRef before = StringRef(text).take_front(*offset);
  return emitError(FileLineColLoc::get(context, fileName,
                                       before.count('\n') + 1,
                                       before.size() - before.rfind('\n')))
         << "brackets are nested more than " << kMaxNesting << " deep";
}

static LogicalResult verifyLimits(Operation *op, int64_t depth) {
  if (depth > kMaxNesting)
    return emitError(op->getLoc())
           << "regions are nested more than " << kMaxNesting << " deep";
  if (failed(verifyTensorSizes(op)))
    return failure();
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      if (failed(verifyLimits(&nested, depth + 1)))
        return failure();
  return success();
}

LogicalResult verifyLimits(Operation *root) { return verifyLimits(root, 0); }

OwningOpRef<ModuleOp> parseModel(StringRef contents, StringRef fileName,
                                 MLIRContext *context) {
  FailureOr<std::string> decoded = decodeIr(contents, fileName, context);
  if (failed(decoded))
    return nullptr;
  // The verifiers multiply sizes, so the limits come first.
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      *decoded, ParserConfig(context, /*verifyAfterParse=*/false), fileName);
  if (!module || failed(verifyLimits(*module)) || failed(verify(*module)))
    return nullptr;
  return module;
}

OwningOpRef<ModuleOp> readModel(StringRef path, StringRef what,
                                Location origin) {
  FailureOr<std::string> contents = readInput(path, what, origin, kMaxIrBytes);
  if (failed(contents))
    return nullptr;
  return parseModel(*contents, path, origin.getContext());
}

namespace {

struct VerifyLimitsPass : impl::VerifyLimitsPassBase<VerifyLimitsPass> {
  void runOnOperation() override {
    if (failed(verifyLimits(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace shardwright
