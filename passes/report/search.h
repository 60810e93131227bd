#ifndef SHARDWRIGHT_PASSES_REPORT_SEARCH_H
#define SHARDWRIGHT_PASSES_REPORT_SEARCH_H

// The report's account of the search for a plan.

#include "shardwright/passes/report/report.h"

#include "llvm/Support/JSON.h"

namespace shardwright::report {

/// A name from the model must not steer the terminal.
std::string sanitize(std::string text);

/// "12.3 ms".
std::string formatSeconds(double seconds);

/// A row for each, with its time, its memory and its verdict.
void printCandidates(llvm::ArrayRef<Candidate> candidates,
                     llvm::raw_ostream &os);

void printSearch(const Search &search, llvm::raw_ostream &os);

/// As the members of an object.
void writeSearch(const Search &search, llvm::json::OStream &json);

} // namespace shardwright::report

#endif // SHARDWRIGHT_PASSES_REPORT_SEARCH_H
