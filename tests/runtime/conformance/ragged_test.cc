#include "shardwright/runtime/executor/program.h"
#include "shardwright/tests/runtime/conformance/conformance.h"
#include "shardwright/tests/runtime/testing.h"

#include <numeric>
#include <random>

namespace shardwright::runtime {
namespace {

constexpr int64_t kRanks = 4, kRuns = 3, kRows = 60, kWidth = 5;
constexpr int64_t kElements = kRows * kWidth;
const AxisRef kAll{1, kRanks, "x"};

enum : uint8_t { kInput, kSent, kReceived, kThere, kBack };

BufferRef tensor(int64_t index) { return {Space::Tensor, index}; }

/// By rank, position and run.
using Lengths =
    std::array<std::array<std::array<int32_t, kRuns>, kRanks>, kRanks>;

Lengths transpose(const Lengths &sent) {
  Lengths received = {};
  for (int64_t from = 0; from < kRanks; ++from)
    for (int64_t to = 0; to < kRanks; ++to)
      received[to][from] = sent[from][to];
  return received;
}

/// Sends rows away and back. Both results start as zeros.
class ScheduleWithRuns : public testing::Test {
protected:
  void load(std::optional<int64_t> event = {}) {
    Manifest &manifest = bundle.manifest;
    manifest.mesh = {{"x", kRanks}};
    auto add = [&](const char *name, Role role, ElementType type,
                   int64_t size) {
      manifest.tensors.push_back({.name = name,
                                  .role = role,
                                  .type = type,
                                  .shape = {kRanks, size},
                                  .sharding = {{kAll}, {}}});
    };
    add("input", Role::Input, ElementType::F32, kElements);
    add("sent", Role::Input, ElementType::I32, kRanks * kRuns);
    add("received", Role::Input, ElementType::I32, kRanks * kRuns);
    add("there", Role::Result, ElementType::F32, kElements);
    add("back", Role::Result, ElementType::F32, kElements);
    manifest.eventCount = event.has_value();
    bundle.files[kConstantsFile] = std::string(kElements * sizeof(float), 0);

    RaggedAllToAll away{.group = {kAll},
                        .width = kWidth,
                        .inputRows = kRows,
                        .outputRows = kRows,
                        .runs = kRuns,
                        .input = tensor(kInput),
                        .output = tensor(kThere),
                        .sent = tensor(kSent),
                        .received = tensor(kReceived),
                        .event = event,
                        .location = "model.py:7"};
    RaggedAllToAll back = away;
    back.back = back.known = true;
    back.input = std::exchange(back.output, tensor(kBack));
    std::swap(back.sent, back.received);
    for (const RaggedAllToAll &exchange : {away, back}) {
      manifest.schedule.push_back({Copy{
          {Space::Constants}, exchange.output, kElements * sizeof(float)}});
      manifest.schedule.push_back({exchange});
      if (event)
        manifest.schedule.push_back({Wait{*event}});
    }
    ASSERT_TRUE(succeeds(verifyBundle(bundle)));
    auto loaded =
        Program::load(bundle, conformanceBackend(), {.useGraphs = true});
    ASSERT_TRUE(succeeds(loaded));
    program = std::move(*loaded);
    std::iota(input.begin(), input.end(), 1.0f);
  }

  Status run(Lengths sent, Lengths received) {
    auto rows = [](std::vector<float> &values) {
      return HostTensor::whole(ElementType::F32, {kRanks, kElements},
                               values.data());
    };
    auto lengths = [](Lengths &values) {
      return HostTensor::whole(ElementType::I32, {kRanks, kRanks * kRuns},
                               values.data());
    };
    return program->run(
        std::array{rows(input), lengths(sent), lengths(received)},
        std::array{rows(there), rows(back)});
  }

  void expectRoundTrip(const Lengths &sent) {
    ASSERT_TRUE(succeeds(run(sent, transpose(sent))));
    // What each rank gets, by run and then by sender.
    std::array<std::array<std::vector<float>, kRuns>, kRanks> arrived;
    std::vector<float> expectedThere, expectedBack;
    for (int64_t from = 0; from < kRanks; ++from) {
      auto first = input.begin() + from * kElements, next = first;
      for (int64_t to = 0; to < kRanks; ++to)
        for (int64_t run = 0; run < kRuns; ++run) {
          auto begin = std::exchange(next, next + sent[from][to][run] * kWidth);
          arrived[to][run].insert(arrived[to][run].end(), begin, next);
        }
      expectedBack.insert(expectedBack.end(), first, next);
      expectedBack.resize((from + 1) * kElements);
    }
    for (int64_t to = 0; to < kRanks; ++to) {
      for (const std::vector<float> &run : arrived[to])
        expectedThere.insert(expectedThere.end(), run.begin(), run.end());
      expectedThere.resize((to + 1) * kElements);
    }
    EXPECT_EQ(there, expectedThere);
    EXPECT_EQ(back, expectedBack);
  }

  void expectAnyLengths() {
    std::mt19937 random(1);
    for (int call = 0; call < 4; ++call) {
      Lengths sent = {};
      for (auto &ofRank : sent)
        for (auto &ofPosition : ofRank)
          for (int32_t &length : ofPosition)
            length = static_cast<int32_t>(random() % 2 * (random() % 6));
      expectRoundTrip(sent);
    }
    expectRoundTrip({});
    Lengths toOne = {};
    for (auto &ofRank : toOne)
      ofRank[2][1] = kRows / kRanks;
    expectRoundTrip(toOne);
  }

  void expectRefusal(const Lengths &sent, const Lengths &received,
                     std::string_view complaint) {
    ASSERT_NO_FATAL_FAILURE(load());
    if (program->team().spansProcesses())
      GTEST_SKIP() << "it would end the job";
    Status status = run(sent, received);
    EXPECT_TRUE(failsWith(status, "ragged_all_to_all over {x} at model.py:7"));
    EXPECT_TRUE(failsWith(status, complaint));
  }

  Bundle bundle = conformanceKernels();
  std::unique_ptr<Program> program;
  std::vector<float> input = std::vector<float>(kRanks * kElements);
  std::vector<float> there = input, back = input;
};

TEST_F(ScheduleWithRuns, ExchangesOtherLengthsInEachCall) {
  ASSERT_NO_FATAL_FAILURE(load());
  expectAnyLengths();
}

TEST_F(ScheduleWithRuns, ExchangesThemBesideTheComputation) {
  ASSERT_NO_FATAL_FAILURE(load(/*event=*/0));
  expectAnyLengths();
}

TEST_F(ScheduleWithRuns, RefusesEndsThatDisagree) {
  Lengths sent = {};
  sent[1][3][2] = 4;
  expectRefusal(sent, {}, "rank 1 sends 4 rows to rank 3, which expects 0");
}

TEST_F(ScheduleWithRuns, RefusesMoreRowsThanFit) {
  Lengths sent = {};
  sent[0][1][0] = sent[2][1][0] = kRows;
  expectRefusal(sent, transpose(sent), "120 rows, but there is room for 60");
}

TEST_F(ScheduleWithRuns, RefusesANegativeLength) {
  Lengths sent = {};
  sent[0][1][0] = -1;
  expectRefusal(sent, transpose(sent), "a run cannot have -1 rows");
}

} // namespace

} // namespace shardwright::runtime
