#include "shardwright/passes/report/report.h"
#include "shardwright/passes/report/schedule.h"

#include "shardwright/passes/report/search.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Unicode.h"

#include <map>

using namespace mlir;
using llvm::formatv;

namespace shardwright::report {
namespace {

using Cells = std::vector<std::string>;

/// Rows with a count and bytes, in which those of different layers add up.
class Table {
public:
  explicit Table(Cells headings) : headings(std::move(headings)) {}

  /// `remark` goes on a line of its own, under the row.
  void add(Cells cells, std::string remark, int64_t count, int64_t bytes) {
    cells.push_back(std::move(remark));
    Cells folded;
    for (std::string &cell : cells) {
      cell = sanitize(cell);
      folded.push_back(foldLayers(cell));
    }
    Row &row = rows[folded];
    if (row.cells.empty())
      row.cells = cells;
    else if (row.cells != cells)
      row.cells = folded;
    row.count += count;
    row.bytes += bytes;
  }

  void print(raw_ostream &os) const {
    std::vector<Cells> lines = {headings};
    lines.front().emplace_back();
    for (const Row &row : llvm::make_second_range(rows)) {
      Cells &line = lines.emplace_back(
          Cells{llvm::itostr(row.count), formatQuantity(row.bytes, "B")});
      llvm::append_range(line, row.cells);
    }
    std::vector<int> widths(headings.size());
    for (const Cells &line : lines)
      for (auto [width, cell] : llvm::zip(widths, line))
        width = std::max(width, llvm::sys::unicode::columnWidthUTF8(cell));

    for (const Cells &line : lines) {
      std::string text;
      for (auto [column, width] : llvm::enumerate(widths)) {
        const std::string &cell = line[column];
        std::string fill(width - llvm::sys::unicode::columnWidthUTF8(cell),
                         ' ');
        text += "  " + (column < kNumberColumns ? fill + cell : cell + fill);
      }
      os << StringRef(text).rtrim() << "\n";
      if (!line.back().empty())
        os.indent(widths[0] + widths[1] + 8) << line.back() << "\n";
    }
  }

private:
  static constexpr size_t kNumberColumns = 2;

  struct Row {
    Cells cells;
    int64_t count = 0;
    int64_t bytes = 0;
  };

  Cells headings;
  llvm::MapVector<Cells, Row, std::map<Cells, unsigned>> rows;
};

/// As in a plan: "[data, null, [x, y]]".
std::string spell(const std::vector<std::vector<std::string>> &sharding) {
  Cells dims;
  for (const std::vector<std::string> &axes : sharding) {
    std::string joined = axes.empty() ? "null" : llvm::join(axes, ", ");
    dims.push_back(axes.size() > 1 ? "[" + joined + "]" : joined);
  }
  return "[" + llvm::join(dims, ", ") + "]";
}

std::string spell(ArrayRef<int64_t> shape) {
  return formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

void printMesh(const Report &report, raw_ostream &os) {
  if (report.mesh.empty()) {
    os << "One device\n";
    return;
  }
  Cells axes;
  for (const MeshAxis &axis : report.mesh)
    axes.push_back(formatv("{0}={1}", sanitize(axis.name), axis.size));
  int64_t devices = report.getDeviceCount();
  os << formatv("Mesh {0}: {1} device{2}\n", llvm::join(axes, ", "), devices,
                devices == 1 ? "" : "s");
}

void printTensors(const Report &report, raw_ostream &os) {
  Table table({"count", "per device", "tensor", "role", "type", "sharding",
               "local shape", report.stages.empty() ? "" : "stages"});
  // The state would repeat each parameter's row, and is in the totals.
  for (const Tensor &tensor : report.tensors)
    if (tensor.role != "state")
      table.add({tensor.name, tensor.role, tensor.type + spell(tensor.shape),
                 spell(tensor.sharding), spell(tensor.localShape),
                 tensor.stages.empty() ? "" : spell(tensor.stages)},
                "", 1, tensor.localBytes);
  table.print(os << "\n");
}

void printCollectives(const Report &report, raw_ostream &os) {
  if (report.collectives.empty()) {
    os << "\nNo collectives\n";
    return;
  }
  Table table({"count", "sent", "collective", "axes", "source", "module"});
  for (const Collective &collective : report.collectives) {
    Source source = findSource(collective.location);
    std::string remark = collective.cause;
    if (!collective.from.empty())
      remark += formatv("{0}{1} -> {2}", remark.empty() ? "" : ": ",
                        collective.from, collective.to);
    std::string kind = collective.kind;
    if (collective.stage)
      kind += formatv(" on stage {0}", *collective.stage);
    table.add({kind, llvm::join(collective.axes, ", "),
               source.withoutFolder().line, source.module},
              remark, collective.count, collective.bytesSent);
  }
  table.print(os << "\n");
}

/// "2.31 kB: inputs 512 B, ...".
std::string describeMemory(const Report &report, int64_t stage) {
  Cells parts;
  auto addPart = [&](StringRef name, int64_t bytes) {
    if (bytes > 0)
      parts.push_back(formatv("{0} {1}", name, formatQuantity(bytes, "B")));
  };
  addPart("inputs", report.getBytes("input", stage));
  addPart("parameters", report.getBytes("parameter", stage));
  addPart("buffers", report.getBytes("buffer", stage));
  addPart("state", report.getBytes("state", stage));
  addPart("results", report.getBytes("result", stage));
  addPart("temporaries", report.getTemporaryBytes(stage));
  return formatQuantity(report.getTotalBytes(stage), "B") + ": " +
         llvm::join(parts, ", ");
}

/// A character for each moment: "F0-F1-....B0====". Work that has no room for
/// its name shows only its letter.
std::string drawWork(const Stage &stage, double duration) {
  constexpr size_t kColumns = 100;
  std::string line(kColumns, '.');
  auto getColumn = [&](double time) {
    return static_cast<size_t>(std::lround(time / duration * kColumns));
  };
  for (const Stage::Work &work : stage.work) {
    size_t begin = getColumn(work.begin), width = getColumn(work.end) - begin;
    auto [letter, filler] = llvm::StringSwitch<std::pair<char, char>>(work.kind)
                                .Case("forward", {'F', '-'})
                                .Case("backward", {'B', '='})
                                .Case("deferred", {'W', '~'})
                                .Default({'#', '#'});
    std::string name = letter + llvm::itostr(work.microbatch);
    std::string cell = letter == filler      ? ""
                       : name.size() > width ? name.substr(0, 1)
                                             : name;
    cell.resize(width, filler);
    line.replace(begin, width, cell);
  }
  return line;
}

void printStages(const Report &report, raw_ostream &os) {
  constexpr size_t kMaxLayers = 5;
  for (int64_t position = 0; position < std::ssize(report.stages); ++position) {
    const Stage &stage = report.stages[position];
    Cells layers = stage.layers;
    if (layers.size() > kMaxLayers) {
      layers.erase(layers.begin() + 3, layers.end() - 2);
      layers[2] = "...";
    }
    os << formatv("\nStage {0}: {1}\n", position,
                  sanitize(llvm::join(layers, ", ")))
       << formatv("  sent {0}, products {1}, live microbatches {2}",
                  formatQuantity(stage.bytesSent, "B"),
                  formatQuantity(stage.flops, "FLOP"), stage.liveMicrobatches);
    if (int64_t deferred = countDeferred(stage))
      os << ", deferred " << deferred;
    os << "\n  memory " << describeMemory(report, position) << "\n";
  }
  if (report.getDuration() == 0)
    return;
  bool defers = llvm::any_of(report.stages, countDeferred);
  os << formatv("\nSchedule: {0:F1}% idle (F- forward, B= backward, {1}# whole "
                "batch, . idle)\n",
                100 * report.getIdleShare(), defers ? "W~ deferred, " : "");
  for (auto [position, stage] : llvm::enumerate(report.stages))
    os << formatv("{0,4}  {1}\n", position,
                  drawWork(stage, report.getDuration()));
}

/// "12.3 ms on h100: products 9.10 ms, ...".
std::string describeTime(const Estimate &estimate) {
  Cells parts;
  for (auto [name, seconds] : estimate.getParts())
    if (seconds > 1e-4 * estimate.stepSeconds)
      parts.push_back(formatv("{0} {1}", name, formatSeconds(seconds)));
  return formatv("{0} on {1}{2}{3}", formatSeconds(estimate.stepSeconds),
                 sanitize(estimate.hardware), parts.empty() ? "" : ": ",
                 llvm::join(parts, ", "));
}

void printTotals(const Report &report, raw_ostream &os) {
  os << "\nPer device and step"
     << (report.stages.empty() ? "\n" : ", at most\n") << "  sent     "
     << formatQuantity(report.bytesSent, "B") << "\n"
     << "  products " << formatQuantity(report.flops, "FLOP") << "\n"
     << "  memory   " << describeMemory(report, report.getFullestStage())
     << "\n";
  if (report.launches)
    os << "  launches " << *report.launches << "\n";
  if (report.estimate)
    os << "  time     " << describeTime(*report.estimate) << "\n";
  if (report.worstRouting)
    os << formatv("In the worst routing of tokens to experts\n"
                  "  sent     {0}\n  products {1}\n",
                  formatQuantity(report.worstRouting->bytesSent, "B"),
                  formatQuantity(report.worstRouting->flops, "FLOP"));
}

void printWaste(const Waste &waste, raw_ostream &os) {
  constexpr size_t kMaxRows = 8;
  if (!waste.idleAxes.empty())
    os << "\n";
  for (const IdleAxis &axis : waste.idleAxes)
    os << formatv("Idle axis {0}: its {1} devices all do the same work\n",
                  sanitize(axis.name), axis.size);
  ArrayRef<Repetition> all = waste.repetitions;
  if (all.empty())
    return;
  auto addUp = [](ArrayRef<Repetition> some) {
    double share = 0;
    for (const Repetition &repetition : some)
      share += repetition.share;
    return 100 * share;
  };
  os << formatv("\nRepeated arithmetic: {0:F1}% of the products\n", addUp(all));
  for (const Repetition &row : all.take_front(kMaxRows))
    os << formatv("  {0,5:F1}%  {1}", addUp(row),
                  formatMessage({sanitize(row.source.withoutFolder().line),
                                 sanitize(row.source.module)},
                                formatv("{0} times, over {1}", row.groupSize,
                                        sanitize(llvm::join(row.axes, ", ")))
                                    .str()));
  if (all.size() > kMaxRows)
    os << formatv("  {0,5:F1}%  in {1} more\n", addUp(all.drop_front(kMaxRows)),
                  all.size() - kMaxRows);
}

} // namespace

void printTable(const Report &report, raw_ostream &os) {
  printMesh(report, os);
  printTensors(report, os);
  printCollectives(report, os);
  printStages(report, os);
  printTotals(report, os);
  if (report.waste)
    printWaste(*report.waste, os);
  if (report.search)
    printSearch(*report.search, os);
}

} // namespace shardwright::report
