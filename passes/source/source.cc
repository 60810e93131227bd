#include "shardwright/passes/source/source.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace shardwright {

Source Source::withoutFolder() const {
  return {llvm::sys::path::filename(line).str(), module};
}

Source findSource(Location location) {
  Source source;
  if (auto place = location->findInstanceOf<FileLineColLoc>()) {
    source.line =
        (place.getFilename().getValue() + ":" + Twine(place.getLine())).str();
    if (place.getColumn() != 0)
      source.line += ":" + llvm::utostr(place.getColumn());
  }
  source.module = getModulePath(location).str();
  // A path may be in any encoding, but reports and manifests are JSON.
  for (std::string *text : {&source.line, &source.module})
    if (!llvm::json::isUTF8(*text))
      *text = llvm::json::fixUTF8(*text);
  return source;
}

StringRef getModulePath(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? name.getName().getValue() : "";
}

StringRef findEnclosing(StringRef path, function_ref<bool(StringRef)> accept) {
  for (StringRef part : llvm::split(path, '.'))
    if (StringRef module = path.take_front(part.end() - path.begin());
        !module.empty() && accept(module))
      return module;
  return {};
}

std::string formatMessage(const Source &source, StringRef message) {
  std::string text = source.line.empty() ? "" : source.line + ": ";
  text += message;
  if (!source.module.empty())
    text += " (in " + source.module + ")";
  return text + "\n";
}

static bool isNumber(StringRef text) {
  return !text.empty() && llvm::all_of(text, llvm::isDigit);
}

StringRef getLayer(StringRef path) {
  return findEnclosing(path, [](StringRef module) {
    return isNumber(module.substr(module.rfind('.') + 1));
  });
}

std::string foldLayers(StringRef text) {
  SmallVector<StringRef> parts(llvm::split(text, '.'));
  for (StringRef &part : parts)
    if (isNumber(part))
      part = "*";
  return llvm::join(parts, ".");
}

} // namespace shardwright
