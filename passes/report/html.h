#ifndef SHARDWRIGHT_PASSES_REPORT_HTML_H
#define SHARDWRIGHT_PASSES_REPORT_HTML_H

#include "shardwright/passes/report/graph.h"
#include "shardwright/passes/report/memory.h"
#include "shardwright/passes/report/report.h"

namespace shardwright::report {

/// One page that loads nothing else. It draws itself from the data in it.
void printHtml(const Report &report, llvm::ArrayRef<GraphNode> graph,
               llvm::ArrayRef<MemorySample> memory, llvm::raw_ostream &os);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_HTML_H
