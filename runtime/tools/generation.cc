#include "shardwright/runtime/tools/generation.h"

#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/tools/decoder.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace shardwright::runtime {
namespace {

/// The new ids of each prompt, up to its first stop.
class Continuations {
public:
  explicit Continuations(const RunOptions &options)
      : stops(options.stops), lines(options.prompts.size()) {}

  void add(std::span<const int64_t> tokens) {
    for (size_t row = 0; row < lines.size(); ++row) {
      Line &line = lines[row];
      if (line.hasStopped)
        continue;
      line.ids += text("{}{}", count > 0 ? "," : "", tokens[row]);
      line.hasStopped = std::ranges::count(stops, tokens[row]) > 0;
    }
    ++count;
  }

  int64_t length() const { return count; }
  bool haveAllStopped() const {
    return std::ranges::all_of(lines, &Line::hasStopped);
  }

  void print() const {
    for (const Line &line : lines)
      std::puts(line.ids.c_str());
  }

private:
  struct Line {
    std::string ids;
    bool hasStopped = false;
  };

  std::span<const int64_t> stops;
  std::vector<Line> lines;
  int64_t count = 0;
};

} // namespace

Status generate(const RunOptions &options) {
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  SW_TRY_ASSIGN(std::unique_ptr<Decoder> decoder, Decoder::open(options));
  Continuations made(options);

  Clock::time_point start = Clock::now();
  SW_TRY_ASSIGN(std::span<const int64_t> tokens, decoder->start());
  made.add(tokens);
  Clock::time_point first = Clock::now();
  while (made.length() < options.generate && !made.haveAllStopped()) {
    SW_TRY_ASSIGN(tokens, decoder->advance());
    made.add(tokens);
  }
  Milliseconds later = Clock::now() - first;

  std::string summary = text("the first token took {:.1f} ms",
                             Milliseconds(first - start).count());
  if (int64_t more = made.length() - 1; more > 0)
    summary += text(", and {} more took {:.3f} ms each", more,
                    later.count() / static_cast<double>(more));
  if (decoder->program().team().hasFirstRank()) {
    made.print();
    std::fputs((summary + "\n").c_str(), stderr);
  }
  return decoder->program().writeTrace();
}

} // namespace shardwright::runtime
