#include "shardwright/passes/annotate/document.h"

#include "shardwright/rules/text.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/YAMLParser.h"

using namespace mlir;
namespace yaml = llvm::yaml;

namespace shardwright::document {
namespace {

constexpr int kMaxDepth = 32;
/// Counts the copies that aliases make, which can grow exponentially.
constexpr int64_t kMaxNodes = int64_t{1} << 20;

/// JSON escapes a character beyond U+FFFF as two surrogates, which the YAML
/// parser encodes one by one, in three bytes each.
std::string joinSurrogates(StringRef text) {
  std::string joined;
  while (!text.empty()) {
    auto byte = [&](size_t index) { return static_cast<uint8_t>(text[index]); };
    if (text.size() < 6 || byte(0) != 0xED || byte(1) >> 4 != 0xA ||
        byte(3) != 0xED || byte(4) >> 4 != 0xB) {
      joined += text.front();
      text = text.drop_front();
      continue;
    }
    auto tenBits = [&](size_t at) {
      return (byte(at) & 0xFU) << 6 | (byte(at + 1) & 0x3FU);
    };
    char encoded[UNI_MAX_UTF8_BYTES_PER_CODE_POINT];
    char *end = encoded;
    llvm::ConvertCodePointToUTF8(0x10000 + (tenBits(1) << 10 | tenBits(4)),
                                 end);
    joined.append(encoded, end);
    text = text.drop_front(6);
  }
  return joined;
}

/// Advice for the usual causes of a syntax error at `column` of `line`.
StringRef findAdvice(StringRef line, size_t column) {
  if (line.substr(column).starts_with("?"))
    return "put \"?\" in quotes";
  if (line.ltrim().starts_with("//"))
    return "a comment begins with '#'";
  if (line.take_while(llvm::isSpace).contains('\t'))
    return "YAML is indented with spaces, not tabs";
  return {};
}

/// Whether, in braces or brackets, a key may come after the text `before`.
bool isInsideFlow(StringRef before) {
  while (!before.empty()) {
    StringRef line = before.substr(before.rfind('\n') + 1);
    before = before.drop_back(line.size()).rtrim();
    if (line = line.trim(); line.empty() || line.starts_with('#'))
      continue;
    // Any '#' may be the one that begins a comment.
    return llvm::any_of(llvm::split(line, '#'), [](StringRef part) {
      part = part.rtrim();
      return !part.empty() && StringRef("{[,").contains(part.back());
    });
  }
  return false;
}

/// LLVM counts a tab as one column, and would nest the key unlike it looks.
bool isIndentedWithTab(StringRef beforeKey) {
  StringRef before = beforeKey.rtrim(" \t-");
  return beforeKey.drop_front(before.size()).contains('\t') &&
         before.ends_with('\n') && !isInsideFlow(before);
}

int64_t countNodes(const Node &node) {
  int64_t count = 1 + std::ssize(node.keys);
  for (const Node &item : node.items)
    count += countNodes(item);
  return count;
}

/// Copies LLVM's nodes, which can be walked only once, into a tree.
class Parser {
public:
  Parser(StringRef text, StringRef fileName, MLIRContext *context)
      : text(text), file(StringAttr::get(context, fileName)),
        stream(text, sources) {
    sources.setDiagHandler(
        [](const llvm::SMDiagnostic &diagnostic, void *parser) {
          static_cast<Parser *>(parser)->reportSyntaxError(diagnostic);
        },
        this);
  }

  FailureOr<Node> parse() {
    const auto *valid = text.bytes_begin();
    if (!llvm::isLegalUTF8String(&valid, text.bytes_end()))
      return emitError(locate(text.begin() + (valid - text.bytes_begin())))
             << "this is not UTF-8 text";

    // LLVM takes an unknown directive for the end of all that is open.
    for (StringRef line : llvm::split(text, '\n'))
      if (line.starts_with('%') && !line.starts_with("%YAML ") &&
          !line.starts_with("%TAG "))
        return emitError(locate(line.begin()))
               << "invalid YAML or JSON: a comment begins with '#', not '%'";

    Node root{locate(text.begin())};
    for (yaml::Document &document : stream) {
      FailureOr<Node> node = convert(document.getRoot(), root.location, 0);
      if (failed(node))
        return failure();
      if (node->kind == Node::Kind::Null)
        continue;
      if (root.kind != Node::Kind::Null)
        return emitError(node->location)
               << "a second document begins here; the file may hold only one";
      root = std::move(*node);
    }
    if (stream.failed())
      return failure();
    return root;
  }

private:
  Location locate(const char *position) {
    auto [line, column] =
        sources.getLineAndColumn(SMLoc::getFromPointer(position));
    return FileLineColLoc::get(file, line, column);
  }

  void reportSyntaxError(const llvm::SMDiagnostic &diagnostic) {
    StringRef message = diagnostic.getMessage();
    InFlightDiagnostic error = emitError(FileLineColLoc::get(
        file, diagnostic.getLineNo(), diagnostic.getColumnNo() + 1));
    error << "invalid YAML or JSON: " << message.take_front().lower()
          << message.substr(1);
    StringRef advice =
        findAdvice(diagnostic.getLineContents(), diagnostic.getColumnNo());
    if (!advice.empty())
      error.attachNote() << advice;
  }

  /// An absent value has no place of its own, and takes `parent`.
  FailureOr<Node> convert(yaml::Node *source, Location parent, int depth) {
    if (stream.failed())
      return failure();
    if (!source)
      return emitError(parent) << "invalid YAML or JSON after this";
    const char *start = source->getSourceRange().Start.getPointer();
    Node node{start && !isa<yaml::NullNode>(source) ? locate(start) : parent};
    if (depth > kMaxDepth)
      return emitError(node.location)
             << "values are nested more than " << kMaxDepth << " deep";
    if (auto *alias = dyn_cast<yaml::AliasNode>(source))
      return resolve(alias->getName());

    if (auto *scalar = dyn_cast<yaml::ScalarNode>(source)) {
      SmallString<64> storage;
      node.text = joinSurrogates(scalar->getValue(storage));
      if (!llvm::is_contained({"null", "Null", "NULL", "~", "None"},
                              scalar->getRawValue().rtrim()))
        node.kind = Node::Kind::Scalar;
    } else if (auto *block = dyn_cast<yaml::BlockScalarNode>(source)) {
      node.kind = Node::Kind::Scalar;
      node.text = block->getValue().rtrim();
    } else if (auto *list = dyn_cast<yaml::SequenceNode>(source)) {
      if (failed(convertList(*list, node, depth)))
        return failure();
    } else if (auto *map = dyn_cast<yaml::MappingNode>(source)) {
      if (failed(convertMap(*map, node, depth)))
        return failure();
    }
    if (stream.failed() || failed(charge(1, node.location)))
      return failure();
    if (!source->getAnchor().empty())
      anchors.insert_or_assign(source->getAnchor(), node);
    return node;
  }

  LogicalResult convertList(yaml::SequenceNode &list, Node &node, int depth) {
    node.kind = Node::Kind::List;
    for (yaml::Node &source : list) {
      FailureOr<Node> item = convert(&source, node.location, depth + 1);
      if (failed(item))
        return failure();
      node.items.push_back(std::move(*item));
    }
    return success();
  }

  LogicalResult convertMap(yaml::MappingNode &map, Node &node, int depth) {
    node.kind = Node::Kind::Map;
    llvm::StringMap<Location> seen;
    for (yaml::KeyValueNode &entry : map) {
      FailureOr<Node> key = convert(entry.getKey(), node.location, depth + 1);
      if (failed(key))
        return failure();
      if (key->kind != Node::Kind::Scalar)
        return emitError(key->location) << "a key must be a name";
      const char *start = entry.getKey()->getSourceRange().Start.getPointer();
      if (start && isIndentedWithTab(text.take_front(start - text.begin())))
        return emitError(key->location)
               << "YAML is indented with spaces, not tabs";
      auto [first, isNew] = seen.try_emplace(key->text, key->location);
      if (!isNew) {
        InFlightDiagnostic error = emitError(key->location);
        error << "the key '" << key->text << "' is repeated";
        error.attachNote(first->second) << "it is first given here";
        return error;
      }
      FailureOr<Node> value =
          convert(entry.getValue(), key->location, depth + 1);
      if (failed(value))
        return failure();
      node.keys.push_back(std::move(*key));
      node.items.push_back(std::move(*value));
    }
    return success();
  }

  FailureOr<Node> resolve(StringRef alias) {
    Location location = locate(alias.begin() - 1);
    auto anchor = anchors.find(alias);
    if (anchor == anchors.end()) {
      InFlightDiagnostic error = emitError(location);
      error << "YAML takes '*" << alias << "' for an alias, which is undefined";
      error.attachNote() << "put a pattern that begins with '*' in quotes";
      return error;
    }
    if (failed(charge(countNodes(anchor->second), location)))
      return failure();
    return anchor->second;
  }

  LogicalResult charge(int64_t count, Location location) {
    nodeCount += count;
    if (nodeCount > kMaxNodes)
      return emitError(location)
             << "the file holds more than " << kMaxNodes << " values";
    return success();
  }

  StringRef text;
  StringAttr file;
  llvm::SourceMgr sources;
  yaml::Stream stream;
  llvm::StringMap<Node> anchors;
  int64_t nodeCount = 0;
};

} // namespace

FailureOr<Node> parse(StringRef contents, StringRef fileName,
                      MLIRContext *context) {
  if (contents.size() > kMaxTextBytes)
    return emitError(FileLineColLoc::get(context, fileName, 1, 1))
           << "the file is larger than " << (kMaxTextBytes >> 20) << " MiB";
  std::string text = decodeText(contents);
  return Parser(text, fileName, context).parse();
}

} // namespace shardwright::document
