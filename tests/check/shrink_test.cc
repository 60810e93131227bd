#include "shardwright/check/random/shrink.h"

#include "shardwright/check/random/random_program.h"

#include <gtest/gtest.h>

using llvm::StringRef;

namespace shardwright::check {
namespace {

TEST(Shrink, LeavesOnlyWhatTheFailureNeeds) {
  // Stands for a fault in a softmax when the mesh has the axis "y".
  auto fails = [](const Trial &trial) {
    return StringRef(trial.model).contains("nn.softmax") &&
           StringRef(trial.model).contains("\"y\"=");
  };
  Trial trial;
  for (uint64_t seed = 0;
       !fails(trial) || StringRef(trial.model).count("nn.") < 15 ||
       !StringRef(trial.plan).contains("fsdp");
       ++seed)
    trial = generateTrial(seed, /*maxDevices=*/64);

  Trial small = shrink(trial, fails);
  EXPECT_TRUE(fails(small));
  EXPECT_EQ(small.plan, "{}");
  EXPECT_EQ(StringRef(small.model).count("nn."), 1U) << small.model;
  EXPECT_FALSE(StringRef(small.model).contains("\"x\"")) << small.model;
}

} // namespace
} // namespace shardwright::check
