#ifndef SHARDWRIGHT_PASSES_PLAN_PRINT_H
#define SHARDWRIGHT_PASSES_PLAN_PRINT_H

// Plans as text. A plan's *layout* is the keys that say how the work is spread,
// which are those that the search may decide: `mesh`, `shard`, `fsdp`,
// `shard_optimizer`, `regather`, `stages`, `microbatches` and `recompute`.

#include "shardwright/passes/plan/plan.h"

namespace shardwright {

/// The layout as YAML, from the plan's fields. A key with its default value is
/// left out, unless the plan `gives` it.
std::string printLayout(const Plan &plan);

enum class PlanFormat : uint8_t { Yaml, Json };

/// The layout, and the other keys of `plan.source`. Read back as the file
/// `path`, it compiles to the same program, with no search.
std::string printPlan(const Plan &plan, PlanFormat format,
                      llvm::StringRef path);

/// The entries in which the two plans differ, as YAML. Each line begins with
/// "- " if it goes, "+ " if it comes, and two spaces if it stays.
std::string printChanges(const Plan &before, const Plan &after);

/// The plan as if it had never given its layout, or what else names an axis.
Plan dropLayout(Plan plan);

} // namespace shardwright

#endif // SHARDWRIGHT_PASSES_PLAN_PRINT_H
