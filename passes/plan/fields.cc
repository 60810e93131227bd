#include "shardwright/passes/plan/fields.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace mlir;

namespace shardwright::document {

InFlightDiagnostic emitExpected(const Node &node, const Twine &expectation) {
  InFlightDiagnostic error = emitError(node.location);
  error << "expected " << expectation << ", not ";
  switch (node.kind) {
  case Node::Kind::Null:
    return std::move(error) << "null";
  case Node::Kind::Scalar:
    return std::move(error)
           << "'" << StringRef(node.text).take_front(80) << "'";
  case Node::Kind::List:
    return std::move(error) << "a list";
  case Node::Kind::Map:
    return std::move(error) << "a map";
  }
  llvm_unreachable("unknown kind of node");
}

const Node *find(const Node &map, StringRef key) {
  for (auto [name, value] : llvm::zip(map.keys, map.items))
    if (name.text == key && value.kind != Node::Kind::Null)
      return &value;
  return nullptr;
}

LogicalResult require(const Node &map, StringRef key) {
  if (find(map, key))
    return success();
  return emitError(map.location) << "the key '" << key << "' is missing";
}

LogicalResult readFields(const Node &node, ArrayRef<Field> fields) {
  std::vector<std::string> known;
  for (const Field &field : fields)
    known.push_back(field.key.str());
  if (node.kind != Node::Kind::Map)
    return emitExpected(node,
                        "a map with keys such as '" + known.front() + "'");
  for (const Node &key : node.keys)
    if (failed(readChoice(key, known, "key")))
      return failure();
  for (const Field &field : fields)
    if (const Node *value = find(node, field.key))
      if (failed(field.read(*value)))
        return failure();
  return success();
}

LogicalResult
readEntries(const Node &node, StringRef example,
            function_ref<LogicalResult(Word, const Node &)> read) {
  if (node.kind != Node::Kind::Map)
    return emitExpected(node, "a map such as {" + example + "}");
  for (auto [key, value] : llvm::zip(node.keys, node.items))
    if (failed(read({key.text, key.location}, value)))
      return failure();
  return success();
}

ArrayRef<Node> getItems(const Node &node) {
  return node.kind == Node::Kind::List ? ArrayRef(node.items) : ArrayRef(node);
}

FailureOr<Word> readWord(const Node &node, StringRef expectation) {
  if (node.kind != Node::Kind::Scalar)
    return emitExpected(node, expectation);
  return Word{node.text, node.location};
}

FailureOr<size_t> readChoice(const Node &node, ArrayRef<std::string> choices,
                             StringRef what) {
  if (node.kind != Node::Kind::Scalar)
    return emitExpected(node, "one of " + llvm::join(choices, ", "));
  const auto *choice = llvm::find(choices, node.text);
  if (choice != choices.end())
    return choice - choices.begin();
  InFlightDiagnostic error = emitError(node.location);
  error << "unknown " << what << " '" << node.text << "'";
  noteSpelling(error, node.text, choices, "choices");
  return error;
}

std::optional<bool> parseBoolean(StringRef text) {
  std::string word = text.lower();
  if (llvm::is_contained({"true", "yes", "y", "on"}, word))
    return true;
  if (llvm::is_contained({"false", "no", "n", "off"}, word))
    return false;
  return std::nullopt;
}

Reader boolean(bool &value) {
  return [&value](const Node &node) -> LogicalResult {
    std::optional<bool> parsed = parseBoolean(node.text);
    if (!parsed)
      return emitExpected(node, "true or false");
    value = *parsed;
    return success();
  };
}

Reader integer(int64_t &value, int64_t least) {
  return [&value, least](const Node &node) -> LogicalResult {
    StringRef digits = node.text;
    digits.consume_back(".0");
    if (digits.getAsInteger(10, value) || value < least)
      return emitExpected(node, "an integer from " + Twine(least) + " up");
    return success();
  };
}

Reader number(double &value, Interval interval) {
  return [&value, interval](const Node &node) -> LogicalResult {
    if (StringRef(node.text).getAsDouble(value) || std::isnan(value) ||
        value < interval.least || value >= interval.limit)
      return emitExpected(node, interval.description);
    return success();
  };
}

Reader byteSize(int64_t &value) {
  return [&value](const Node &node) -> LogicalResult {
    StringRef text = node.text;
    StringRef count = text.rtrim("kKMGiB");
    double unit = llvm::StringSwitch<double>(text.drop_front(count.size()))
                      .Cases("", "B", 1)
                      .Case("kB", 1e3)
                      .Case("MB", 1e6)
                      .Case("GB", 1e9)
                      .Case("KiB", 0x1p10)
                      .Case("MiB", 0x1p20)
                      .Case("GiB", 0x1p30)
                      .Default(0);
    double units = 0;
    if (unit == 0 || count.rtrim().getAsDouble(units) || std::isnan(units) ||
        units < 0 || units * unit >= 0x1p62)
      return emitExpected(node, "a size such as 4096, 25 MB or 1.5 GiB");
    value = std::llround(units * unit);
    return success();
  };
}

Reader words(std::vector<Word> &value, StringRef expectation) {
  return [&value, expectation](const Node &node) -> LogicalResult {
    for (const Node &item : getItems(node)) {
      FailureOr<Word> word = readWord(item, expectation);
      if (failed(word))
        return failure();
      value.push_back(std::move(*word));
    }
    return success();
  };
}

} // namespace shardwright::document
