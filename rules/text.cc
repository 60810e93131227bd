#include "shardwright/rules/text.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/ConvertUTF.h"

namespace shardwright {

std::string decodeText(llvm::StringRef contents) {
  std::string converted;
  llvm::ArrayRef bytes(contents.data(), contents.size());
  if (llvm::hasUTF16ByteOrderMark(bytes) && bytes.size() % 2 == 0 &&
      llvm::convertUTF16ToUTF8String(bytes, converted))
    contents = converted;
  contents.consume_front("\xEF\xBB\xBF");

  std::string text;
  for (auto [index, byte] : llvm::enumerate(contents))
    if (!contents.drop_front(index).starts_with("\r\n"))
      text += byte == '\r' ? '\n' : byte;
  return text;
}

} // namespace shardwright
