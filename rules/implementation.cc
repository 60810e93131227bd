#include "shardwright/rules/implementation.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace shardwright::spmd {

static constexpr std::array<StringLiteral, 2> kTargets = {"cpu", "cuda"};

bool isImplementationLine(StringRef text) {
  auto [keyword, rest] = text.split(' ');
  // A rule's first tensor may have one of these names.
  return llvm::is_contained({"body", "kernel", "gradient"}, keyword) &&
         !rest.starts_with('(');
}

static std::string resolvePath(StringRef path, StringRef ruleFile) {
  SmallString<128> resolved(llvm::sys::path::is_absolute(path)
                                ? ""
                                : llvm::sys::path::parent_path(ruleFile));
  llvm::sys::path::append(resolved, path);
  // Without a working folder the path stays relative, and fails when opened.
  [[maybe_unused]] std::error_code failure =
      llvm::sys::fs::make_absolute(resolved);
  return resolved.str().str();
}

FailureOr<NamedRule> parseImplementationLine(StringRef opName, StringRef text,
                                             StringRef ruleFile,
                                             Location location) {
  auto [keyword, rest] = text.split(' ');
  std::string name = (opName + " " + keyword).str();
  if (keyword == "body") {
    if (rest.empty())
      return emitError(location) << "expected '" << name << " FILE.mlir'";
    return NamedRule{name, resolvePath(rest, ruleFile), location};
  }
  auto [target, place] = rest.split(' ');
  auto [library, symbol] = place.rsplit(' ');
  if (!llvm::is_contained(kTargets, target) || symbol.empty())
    return emitError(location)
           << "expected '" << name
           << " TARGET LIBRARY SYMBOL', where the target is cpu or cuda";
  return NamedRule{name + " " + target.str(),
                   resolvePath(library, ruleFile) + " " + symbol.str(),
                   location};
}

static FailureOr<DictionaryAttr> findKernels(Operation *op, StringRef keyword) {
  Builder builder(op);
  NamedAttrList kernels;
  for (StringRef target : kTargets) {
    FailureOr<std::optional<NamedRule>> line = findAttachedRule(
        op,
        (op->getName().getStringRef() + " " + keyword + " " + target).str());
    if (failed(line))
      return failure();
    if (const std::optional<NamedRule> &found = *line) {
      auto [library, symbol] = StringRef(found->text).rsplit(' ');
      kernels.set(target, builder.getStrArrayAttr({library, symbol}));
    }
  }
  return kernels.empty() ? DictionaryAttr()
                         : kernels.getDictionary(op->getContext());
}

FailureOr<Implementation> findImplementation(Operation *op) {
  FailureOr<std::optional<NamedRule>> body =
      findAttachedRule(op, (op->getName().getStringRef() + " body").str());
  if (failed(body))
    return failure();
  FailureOr<DictionaryAttr> kernels = findKernels(op, "kernel");
  FailureOr<DictionaryAttr> gradients = findKernels(op, "gradient");
  if (failed(kernels) || failed(gradients))
    return failure();
  return Implementation{*body, *kernels, *gradients};
}

} // namespace shardwright::spmd
