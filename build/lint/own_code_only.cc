// A Clang plugin that keeps clang-tidy's matchers out of system headers and
// generated files. clang-tidy reports nothing there, yet walking MLIR's headers
// takes most of its time.

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/AST/Decl.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

namespace {

bool isOwnCode(const clang::Decl &decl, const clang::SourceManager &sources) {
  clang::SourceLocation location = sources.getExpansionLoc(decl.getLocation());
  return location.isValid() && !sources.isInSystemHeader(location) &&
         !sources.getFilename(location).ends_with(".inc");
}

class NarrowTraversal : public clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext &context) override {
    std::vector<clang::Decl *> scope;
    for (clang::Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (isOwnCode(*decl, context.getSourceManager()))
        scope.push_back(decl);
    context.setTraversalScope(scope);
  }
};

class OwnCodeOnly : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer>
  CreateASTConsumer(clang::CompilerInstance &, llvm::StringRef) override {
    return std::make_unique<NarrowTraversal>();
  }

  bool ParseArgs(const clang::CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }

  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<OwnCodeOnly>
    registration("own-code-only", "Skips system headers and generated files");

} // namespace
