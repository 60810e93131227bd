#include "shardwright/passes/plan/writer.h"

#include "shardwright/passes/plan/fields.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/YAMLParser.h"

using namespace mlir;

namespace shardwright::document {
namespace {

constexpr size_t kColumns = 100;
/// YAML's limit.
constexpr size_t kLongestImplicitKey = 1024;

bool needsQuotes(const Node &scalar) {
  static const llvm::Regex kName("^[A-Za-z_][A-Za-z0-9_.-]*$");
  static const llvm::Regex kPlain("^[-+]?[A-Za-z0-9_./][A-Za-z0-9_./+ -]*$");
  StringRef text = scalar.text;
  if (scalar.isPlain)
    return !kPlain.match(text);
  return !kName.match(text) || (text.size() > 1 && parseBoolean(text)) ||
         text.equals_insensitive("null") || text == "None";
}

std::string quote(StringRef text) {
  std::string escaped = llvm::yaml::escape(text, /*EscapePrintable=*/false);
  // That leaves the one control character that is not below a space.
  return '"' + llvm::join(llvm::split(escaped, '\x7f'), "\\x7F") + '"';
}

std::string printInline(const Node &node) {
  if (node.kind == Node::Kind::Null)
    return "null";
  if (node.kind == Node::Kind::Scalar)
    return needsQuotes(node) ? quote(node.text) : node.text;
  bool isMap = node.kind == Node::Kind::Map;
  std::vector<std::string> items;
  for (auto [index, item] : llvm::enumerate(node.items))
    items.push_back((isMap ? printInline(node.keys[index]) + ": " : "") +
                    printInline(item));
  return (isMap ? "{" : "[") + llvm::join(items, ", ") + (isMap ? "}" : "]");
}

/// Whether the text has several lines, and a literal block would keep it.
bool suitsBlock(StringRef text) {
  return text.contains('\n') && text == text.trim() &&
         llvm::all_of(text,
                      [](char c) { return c == '\n' || llvm::isPrint(c); });
}

class YamlWriter {
public:
  explicit YamlWriter(ArrayRef<StringRef> unfoldedKeys)
      : unfoldedKeys(unfoldedKeys) {}

  std::string print(const Node &key, const Node &value,
                    const std::string &indent) const {
    std::string name = printInline(key), inner = indent + "  ";
    if (name.size() > kLongestImplicitKey)
      name = "? " + name + "\n" + indent;
    std::string text = indent + name + ":";
    if (suitsBlock(value.text)) {
      text += " |-\n";
      for (StringRef line : llvm::split(value.text, '\n'))
        text += (line.empty() ? "" : inner + line.str()) + "\n";
      return text;
    }
    std::string line = text + " " + printInline(value);
    if (value.items.empty() ||
        (line.size() <= kColumns && !mustUnfold(key, value)))
      return line + "\n";
    text += "\n";
    for (auto [index, item] : llvm::enumerate(value.items))
      text += value.kind == Node::Kind::Map
                  ? print(value.keys[index], item, inner)
                  : inner + "- " + printInline(item) + "\n";
    return text;
  }

private:
  bool mustUnfold(const Node &key, const Node &value) const {
    if (value.kind != Node::Kind::Map)
      return false;
    return llvm::is_contained(unfoldedKeys, key.text) ||
           llvm::any_of(llvm::zip(value.keys, value.items), [&](auto entry) {
             return mustUnfold(std::get<0>(entry), std::get<1>(entry));
           });
  }

  ArrayRef<StringRef> unfoldedKeys;
};

void write(llvm::json::OStream &json, const Node &node, int depth) {
  static const llvm::Regex kLiteral(
      "^(true|false|-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-9]+)?)$");
  // The plan and the values of its keys have a line for each item.
  if (depth == 2 && !node.items.empty())
    return json.rawValue([&](raw_ostream &os) {
      llvm::json::OStream line(os);
      write(line, node, depth + 1);
    });
  switch (node.kind) {
  case Node::Kind::Null:
    return json.value(nullptr);
  case Node::Kind::Scalar:
    return node.isPlain && kLiteral.match(node.text) ? json.rawValue(node.text)
                                                     : json.value(node.text);
  case Node::Kind::List:
    return json.array([&] {
      for (const Node &item : node.items)
        write(json, item, depth + 1);
    });
  case Node::Kind::Map:
    return json.object([&] {
      for (auto [key, item] : llvm::zip(node.keys, node.items)) {
        json.attributeBegin(key.text);
        write(json, item, depth + 1);
        json.attributeEnd();
      }
    });
  }
}

} // namespace

std::string printYamlEntry(const Node &key, const Node &value,
                           ArrayRef<StringRef> unfoldedKeys) {
  return YamlWriter(unfoldedKeys).print(key, value, "");
}

std::string printJson(const Node &node) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::json::OStream json(os, /*IndentSize=*/2);
  write(json, node, 0);
  return text + "\n";
}

} // namespace shardwright::document
