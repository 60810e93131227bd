#include "shardwright/mlir/tools/extensions.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace shardwright {

ExtensionOptions::ExtensionOptions(cl::OptionCategory &category)
    : ruleFiles("rules", cl::value_desc("file"), cl::cat(category),
                cl::sub(cl::SubCommand::getAll()),
                cl::desc("A file of sharding rules; may be repeated")),
      plugins("plugin", cl::value_desc("library"), cl::cat(category),
              cl::sub(cl::SubCommand::getAll()),
              cl::desc("A plugin with ops or rules; may be repeated")) {}

LogicalResult ExtensionOptions::loadPlugins(DialectRegistry &registry) const {
  for (const std::string &name : plugins) {
    // The loader would look for a bare name on its search path instead.
    SmallString<128> path(name);
    if (llvm::sys::fs::exists(path) && !StringRef(name).contains('/'))
      path = "./" + name;
    llvm::Expected<DialectPlugin> plugin =
        DialectPlugin::load(std::string(path));
    if (!plugin) {
      llvm::WithColor::error()
          << "cannot load the plugin '" << name
          << "': " << llvm::toString(plugin.takeError()) << '\n';
      return failure();
    }
    plugin->registerDialectRegistryCallbacks(registry);
  }
  return success();
}

} // namespace shardwright
