#include "shardwright/passes/plan/document.h"

#include "shardwright/rules/text.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/ConvertUTF.h"

#include <libfyaml/libfyaml-core.h>

using namespace mlir;

namespace shardwright::document {
namespace {

constexpr int kMaxDepth = 32;
/// Counts the copies that aliases make, which can grow exponentially.
constexpr int64_t kMaxNodes = int64_t{1} << 20;

/// Advice for the usual causes of a syntax error in the first line of `text`.
StringRef findAdvice(StringRef text) {
  // libfyaml may blame the line above the one with the tab, so look at both.
  auto [line, rest] = text.split('\n');
  for (StringRef indented : {line, rest})
    if (indented.ltrim(' ').starts_with('\t'))
      return "YAML is indented with spaces, not tabs";
  if (line.ltrim().starts_with("//") || line.starts_with('%'))
    return "a comment begins with '#'";
  if (line.ltrim(" -").starts_with('*'))
    return "put a pattern that begins with '*' in quotes";
  if (line.contains(" ?"))
    return "put \"?\" in quotes";
  return {};
}

StringRef getText(fy_token *token) {
  size_t size = 0;
  const char *text = fy_token_get_text(token, &size);
  return {text, size};
}

int64_t countNodes(const Node &node) {
  int64_t count = 1 + std::ssize(node.keys);
  for (const Node &item : node.items)
    count += countNodes(item);
  return count;
}

LogicalResult emitTooManyValues(Location location) {
  return emitError(location)
         << "the file holds more than " << kMaxNodes << " values";
}

/// Builds a tree from libfyaml's events, and stops as soon as it passes a
/// limit.
class Parser {
public:
  Parser(StringRef text, StringRef fileName, MLIRContext *context)
      : text(text), file(StringAttr::get(context, fileName)) {
    for (StringRef line : llvm::split(text, '\n'))
      lineStarts.push_back(line.begin() - text.begin());
    fy_diag_cfg logging;
    fy_diag_cfg_default(&logging);
    logging.fp = nullptr;
    logging.level = FYET_ERROR;
    errors = fy_diag_create(&logging);
    fy_diag_set_collect_errors(errors, true);
    // Strict YAML wants a closing bracket indented further than its key, which
    // few people do.
    fy_parse_cfg options = {.flags = FYPCF_SLOPPY_FLOW_INDENTATION,
                            .diag = errors};
    parser = fy_parser_create(&options);
    fy_parser_set_string(parser, text.data(), text.size());
  }

  Parser(const Parser &) = delete;
  Parser &operator=(const Parser &) = delete;

  ~Parser() {
    fy_parser_event_free(parser, event);
    fy_parser_destroy(parser);
    fy_diag_destroy(errors);
  }

  FailureOr<Node> parse() {
    const auto *valid = text.bytes_begin();
    if (!llvm::isLegalUTF8String(&valid, text.bytes_end()))
      return emitError(locate(valid - text.bytes_begin()))
             << "this is not UTF-8 text";

    // libfyaml reads to the end of a bracket before it gives what is inside,
    // so the values are first counted by their punctuation.
    if (llvm::count_if(text, [](char c) {
          return StringRef("[{,:").contains(c);
        }) > kMaxNodes)
      return emitTooManyValues(locate(0));

    Node root{locate(0)};
    while (succeeded(advance())) {
      if (event->type == FYET_STREAM_END)
        return root;
      if (event->type != FYET_DOCUMENT_START)
        continue;
      if (failed(advance()))
        return failure();
      FailureOr<Node> node = readValue(root.location, 0);
      if (failed(node))
        return failure();
      if (node->kind == Node::Kind::Null)
        continue;
      if (root.kind != Node::Kind::Null)
        return emitError(node->location)
               << "a second document begins here; the file may hold only one";
      root = std::move(*node);
    }
    return failure();
  }

private:
  /// The keys that lead to the value being read, in place of a line.
  Location locateByKeys() const {
    if (path.empty())
      return UnknownLoc::get(file.getContext());
    return FileLineColLoc::get(file.getContext(), llvm::join(path, ""), 0, 0);
  }

  void enterKey(StringRef key) {
    constexpr size_t kMaxShown = 200;
    std::string shown = key.take_front(kMaxShown).str();
    if (key.size() > kMaxShown)
      shown += "...";
    path.push_back(path.empty() ? shown : "['" + shown + "']");
  }

  Location locate(size_t offset) {
    if (file.empty())
      return locateByKeys();
    size_t line = llvm::upper_bound(lineStarts, offset) - lineStarts.begin();
    return FileLineColLoc::get(file, line, offset - lineStarts[line - 1] + 1);
  }

  /// Moves to the next event, or reports the syntax error that is in its way.
  LogicalResult advance() {
    fy_parser_event_free(parser, event);
    event = fy_parser_parse(parser);
    void *position = nullptr;
    const fy_diag_error *cause = fy_diag_errors_iterate(errors, &position);
    if (!cause)
      return event ? success() : emitError(locate(0)) << "invalid YAML or JSON";

    InFlightDiagnostic error = emitError(
        file.empty() ? locateByKeys()
                     : FileLineColLoc::get(file, cause->line, cause->column));
    error << "invalid YAML or JSON: " << std::string(cause->msg);
    size_t line = std::clamp<size_t>(cause->line, 1, lineStarts.size());
    if (StringRef advice = findAdvice(text.substr(lineStarts[line - 1]));
        !advice.empty())
      error.attachNote() << advice;
    return error;
  }

  /// Reads the value that begins at the current event, up to its last event.
  /// An absent value has no place of its own, and takes `parent`.
  FailureOr<Node> readValue(Location parent, int depth) {
    const fy_mark *start = fy_event_style_start_mark(event);
    Node node{start && !isAbsent() ? locate(start->input_pos) : parent};
    if (depth > kMaxDepth)
      return emitError(node.location)
             << "values are nested more than " << kMaxDepth << " deep";
    if (event->type == FYET_ALIAS)
      return resolve(getText(event->alias.anchor), node.location);

    std::string anchor = getText(fy_event_get_anchor_token(event)).str();
    if (event->type == FYET_SCALAR)
      readScalar(node);
    else if (failed(event->type == FYET_SEQUENCE_START ? readList(node, depth)
                                                       : readMap(node, depth)))
      return failure();
    if (failed(charge(1, node.location)))
      return failure();
    if (!anchor.empty())
      anchors.insert_or_assign(anchor, node);
    return node;
  }

  bool isAbsent() const {
    return event->type == FYET_SCALAR &&
           fy_token_scalar_style(event->scalar.value) == FYSS_PLAIN &&
           getText(event->scalar.value).empty();
  }

  void readScalar(Node &node) const {
    StringRef value = getText(event->scalar.value);
    fy_scalar_style style = fy_token_scalar_style(event->scalar.value);
    node.text =
        style == FYSS_LITERAL || style == FYSS_FOLDED ? value.rtrim() : value;
    node.isPlain = style == FYSS_PLAIN;
    if (!node.isPlain ||
        !llvm::is_contained({"", "null", "Null", "NULL", "~", "None"}, value))
      node.kind = Node::Kind::Scalar;
  }

  LogicalResult readList(Node &node, int depth) {
    node.kind = Node::Kind::List;
    while (succeeded(advance())) {
      if (event->type == FYET_SEQUENCE_END)
        return success();
      path.push_back("[" + std::to_string(node.items.size()) + "]");
      FailureOr<Node> item = readValue(node.location, depth + 1);
      path.pop_back();
      if (failed(item))
        return failure();
      node.items.push_back(std::move(*item));
    }
    return failure();
  }

  LogicalResult readMap(Node &node, int depth) {
    node.kind = Node::Kind::Map;
    llvm::StringMap<Location> seen;
    while (succeeded(advance())) {
      if (event->type == FYET_MAPPING_END)
        return success();
      FailureOr<Node> key = readValue(node.location, depth + 1);
      if (failed(key))
        return failure();
      if (key->kind != Node::Kind::Scalar)
        return emitError(key->location) << "a key must be a name";
      enterKey(key->text);
      if (file.empty())
        key->location = locateByKeys();
      auto [first, isNew] = seen.try_emplace(key->text, key->location);
      if (!isNew) {
        InFlightDiagnostic error = emitError(key->location);
        error << "the key '" << key->text << "' is repeated";
        error.attachNote(first->second) << "it is first given here";
        return error;
      }
      if (failed(advance()))
        return failure();
      FailureOr<Node> value = readValue(key->location, depth + 1);
      path.pop_back();
      if (failed(value))
        return failure();
      node.keys.push_back(std::move(*key));
      node.items.push_back(std::move(*value));
    }
    return failure();
  }

  FailureOr<Node> resolve(StringRef alias, Location location) {
    auto anchor = anchors.find(alias);
    if (anchor == anchors.end()) {
      InFlightDiagnostic error = emitError(location);
      error << "YAML takes '*" << alias.rtrim(':').str()
            << "' for an alias, which is undefined";
      error.attachNote() << "put a pattern that begins with '*' in quotes";
      return error;
    }
    if (failed(charge(countNodes(anchor->second), location)))
      return failure();
    return anchor->second;
  }

  LogicalResult charge(int64_t count, Location location) {
    nodeCount += count;
    return nodeCount > kMaxNodes ? emitTooManyValues(location) : success();
  }

  StringRef text;
  StringAttr file;
  std::vector<size_t> lineStarts;
  /// The steps from the root to the value being read: "shard", "['x']", "[0]".
  std::vector<std::string> path;
  fy_diag *errors = nullptr;
  fy_parser *parser = nullptr;
  fy_event *event = nullptr;
  llvm::StringMap<Node> anchors;
  int64_t nodeCount = 0;
};

} // namespace

FailureOr<Node> parse(StringRef contents, StringRef fileName,
                      MLIRContext *context) {
  if (contents.size() > kMaxTextBytes)
    return emitError(FileLineColLoc::get(context, fileName, 1, 1))
           << "the file is larger than " << (kMaxTextBytes >> 20) << " MiB";
  // libfyaml refuses a last line that holds only a tab, which JSON allows.
  std::string text = StringRef(decodeText(contents)).rtrim(" \t").str();
  return Parser(text, fileName, context).parse();
}

} // namespace shardwright::document
