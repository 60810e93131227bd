#include "shardwright/passes/report/search.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Unicode.h"

using namespace mlir;
using llvm::formatv;
using llvm::json::OStream;

namespace shardwright::report {

std::string sanitize(std::string text) {
  if (llvm::sys::unicode::columnWidthUTF8(text) < 0)
    std::ranges::replace_if(text, std::not_fn(llvm::isPrint), '?');
  return text;
}

std::string formatSeconds(double seconds) {
  static constexpr StringRef kUnits[] = {"s", "ms", "us"};
  ArrayRef<StringRef> units = kUnits;
  for (; seconds < 0.9995 && units.size() > 1; seconds *= 1000)
    units = units.drop_front();
  return formatv(seconds < 9.995 ? "{0:F2} {1}" : "{0:F1} {1}", seconds,
                 units.front());
}

void printCandidates(ArrayRef<Candidate> candidates, raw_ostream &os) {
  constexpr const char *kRow = "  {0,9}  {1,10}  {2}\n";
  os << formatv(kRow, "step", "memory", "plan");
  for (const Candidate &candidate : candidates) {
    StringRef mark = candidate.compiled ? "" : "~";
    std::string text = candidate.summary;
    if (!candidate.verdict.empty())
      text += " (" + candidate.verdict + ")";
    os << formatv(kRow, mark.str() + formatSeconds(candidate.stepSeconds),
                  mark.str() + formatQuantity(candidate.totalBytes, "B"),
                  sanitize(text));
  }
  if (!llvm::all_of(candidates, std::mem_fn(&Candidate::compiled)))
    os << "  ~ forecast, not compiled\n";
}

void printSearch(const Search &search, raw_ostream &os) {
  os << formatv("\nThe plan that was found for {0}, within {1} per device\n",
                sanitize(search.hardware),
                formatQuantity(search.memoryLimit, "B"));
  for (StringRef line : llvm::split(StringRef(search.plan).rtrim(), '\n'))
    os << "  " << (line.empty() ? "{}" : sanitize(line.str())) << "\n";
  os << formatv("\nThe best of {0} plan{1}, with the chosen one first\n",
                search.considered, search.considered == 1 ? "" : "s");
  printCandidates(search.best, os);
  if (!search.ruledOut.empty())
    os << "\nRuled out\n";
  for (const auto &[reason, count] : search.ruledOut)
    os << formatv("  {0,9}  {1}\n", count, sanitize(reason));
}

static void writeCandidates(OStream &json, StringRef key,
                            ArrayRef<Candidate> candidates) {
  json.attributeArray(key, [&] {
    for (const Candidate &candidate : candidates)
      json.rawValue([&](raw_ostream &os) {
        OStream line(os);
        line.object([&] {
          line.attribute("summary", candidate.summary);
          line.attribute("step_seconds", candidate.stepSeconds);
          line.attribute("total_bytes_per_device", candidate.totalBytes);
          line.attribute("compiled", candidate.compiled);
          line.attribute("verdict", candidate.verdict);
        });
      });
  });
}

void writeSearch(const Search &search, OStream &json) {
  json.attribute("plan", search.plan);
  json.attribute("hardware", search.hardware);
  json.attribute("memory_limit", search.memoryLimit);
  json.attribute("considered", search.considered);
  json.attributeObject("ruled_out", [&] {
    for (const auto &[reason, count] : search.ruledOut)
      json.attribute(reason, count);
  });
  writeCandidates(json, "best", search.best);
  writeCandidates(json, "points", search.points);
}

} // namespace shardwright::report
