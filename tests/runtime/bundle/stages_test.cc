#include "shardwright/runtime/bundle/bundle.h"
#include "shardwright/runtime/bundle/manifest_json.h"
#include "shardwright/runtime/bundle/stages.h"
#include "shardwright/tests/runtime/testing.h"

namespace shardwright::runtime {
namespace {

using enum CollectiveKind;

Message message(const Manifest &manifest, CollectiveKind kind, int64_t peer) {
  return {
      {.kind = kind, .count = 4, .group = {manifest.stageAxis}, .peer = peer}};
}

/// Takes `2 * size` units of time.
Step product(int64_t size) {
  return {
      MatMul{{.k = size, .a = {.row = 1}, .b = {.row = 1}, .c = {.row = 1}}}};
}

/// A chain of equal stages, whose backward pass takes twice the forward pass's
/// time, on a mesh with a further axis. A guard follows.
Bundle chain(int64_t stages, int64_t microbatches) {
  Bundle bundle;
  Manifest &m = bundle.manifest;
  m.mesh = {{"stage", stages}, {"data", 2}};
  m.stageAxis = {2, stages, "stage"};
  for (int64_t s = 0; s < stages; ++s) {
    Pipeline pipeline{microbatches,
                      stages - 1 - s,
                      {.steps = {product(1)}},
                      {.steps = {product(2)}}};
    if (s > 0) {
      pipeline.forward.receives = {message(m, Recv, s - 1)};
      pipeline.backward.sends = {message(m, Send, s - 1)};
    }
    if (s < stages - 1) {
      pipeline.forward.sends = {message(m, Send, s + 1)};
      pipeline.backward.receives = {message(m, Recv, s + 1)};
    }
    m.stages.push_back({64, {{pipeline}, {Guard()}}});
  }
  return bundle;
}

Pipeline &pipelineOf(Manifest &manifest, size_t stage) {
  return std::get<Pipeline>(manifest.stages[stage].schedule[0].action);
}

/// The same chain, with half of each backward pass deferred by `lag` at most.
Bundle deferringChain(int64_t stages, int64_t microbatches, int64_t lag) {
  Bundle bundle = chain(stages, microbatches);
  for (int64_t stage = 1; stage < stages; ++stage) {
    Pipeline &pipeline = pipelineOf(bundle.manifest, stage);
    pipeline.backward.steps = pipeline.deferred.steps = {product(1)};
    pipeline.lag = std::min(stage, lag);
  }
  return bundle;
}

void addTransfer(Manifest &manifest, size_t stage, CollectiveKind kind,
                 int64_t peer) {
  manifest.stages[stage].schedule.push_back(
      {Transfer{{message(manifest, kind, peer)}}});
}

TEST(Stages, EndWithEarlyReceivesWhicheverOfThemOverlap) {
  for (int64_t microbatches : {1, 2, 3, 7})
    for (int overlapping = 0; overlapping < 32; ++overlapping) {
      Bundle bundle = overlapping < 16 ? chain(4, microbatches)
                                       : deferringChain(4, microbatches, 3);
      for (size_t stage = 0; stage < 4; ++stage)
        pipelineOf(bundle.manifest, stage).overlaps = overlapping >> stage & 1;
      EXPECT_TRUE(succeeds(verifyBundle(bundle)));
    }
}

TEST(Stages, MustAllGuardOnTheDeviceOrNone) {
  Bundle bundle = chain(2, 2);
  Manifest &manifest = bundle.manifest;
  manifest.target = Target::Cuda;
  manifest.stages[0].schedule.back() = {Guard{.onDevice = true}};
  EXPECT_FALSE(verifyBundle(bundle).ok());
  manifest.stages[1].schedule.back() = {Guard{.onDevice = true}};
  EXPECT_TRUE(succeeds(verifyBundle(bundle)));
  manifest.target = Target::Cpu;
  EXPECT_FALSE(verifyBundle(bundle).ok());
}

TEST(Stages, TakeTheLeastTimeWithTheFewestLiveMicrobatches) {
  for (int64_t stages = 1; stages <= 6; ++stages) {
    for (int64_t microbatches : {1, 2, 3, 7, 16}) {
      Bundle bundle = chain(stages, microbatches);
      ASSERT_TRUE(succeeds(verifyBundle(bundle)));
      std::vector<std::vector<Activity>> played = *playStages(bundle.manifest);
      EXPECT_EQ(played[0].back().end, 6 * (microbatches + stages - 1));
      for (int64_t stage = 0; stage < stages; ++stage) {
        int64_t started = 0, ended = 0, most = 0;
        for (const Activity &work : played[stage]) {
          int64_t &done =
              work.kind == Activity::Kind::Forward ? started : ended;
          EXPECT_EQ(work.microbatch, done++);
          EXPECT_LE(ended, started);
          most = std::max(most, started - ended);
        }
        EXPECT_EQ(ended, microbatches);
        EXPECT_EQ(most, std::min(stages - stage, microbatches));
      }
    }
  }
}

TEST(Stages, WaitAThirdAsLongWithDeferredPasses) {
  for (int64_t stages = 2; stages <= 6; ++stages) {
    for (int64_t microbatches : {1, 2, 3, 7, 16}) {
      for (int64_t lag = 0; lag < stages; ++lag) {
        Bundle bundle = deferringChain(stages, microbatches, lag);
        ASSERT_TRUE(succeeds(verifyBundle(bundle)));
        std::vector<std::vector<Activity>> played =
            *playStages(bundle.manifest);
        int64_t unfilled = stages - 1 - std::min(lag, microbatches - 1);
        EXPECT_EQ(played[0].back().end,
                  2 * (3 * microbatches + stages - 1 + unfilled));
        for (int64_t stage = 1; stage < stages; ++stage) {
          int64_t ended = 0, deferred = 0;
          for (const Activity &work : played[stage]) {
            ended += work.kind == Activity::Kind::Backward;
            if (work.kind != Activity::Kind::Deferred)
              continue;
            EXPECT_EQ(work.microbatch, deferred++);
            EXPECT_EQ(ended,
                      std::min(deferred + std::min(stage, lag), microbatches));
          }
          EXPECT_EQ(deferred, microbatches);
        }
      }
    }
  }
}

TEST(Stages, ReadBackAsTheyWereWritten) {
  Bundle bundle = deferringChain(3, 4, 2);
  Manifest &m = bundle.manifest;
  m.tensors = {{.name = "tied", .stages = {0, 2}, .stageAxis = m.stageAxis}};
  pipelineOf(m, 0).forward.sends[0].buffer.terms = {{LoopCounter{0, 3}, 16}};
  addTransfer(m, 0, Send, 2);
  addTransfer(m, 2, Recv, 0);
  std::filesystem::path folder = testFolder() / "model";
  ASSERT_TRUE(succeeds(writeBundle(bundle, folder)));
  Result<Bundle> read = readBundle(folder);
  ASSERT_TRUE(succeeds(read));
  EXPECT_EQ(toJson(read->manifest).dump(), toJson(m).dump());
  EXPECT_EQ(pipelineOf(read->manifest, 2).lag, 2);
  EXPECT_EQ(pipelineOf(read->manifest, 2).deferred.steps.size(), 1U);
  EXPECT_FALSE(read->manifest.tensors[0].isHeldBy(3));
  EXPECT_TRUE(read->manifest.tensors[0].isHeldBy(5));
}

TEST(Stages, EachPlantedFaultIsRefused) {
  const std::vector<std::pair<const char *, void (*)(Manifest &)>> faults = {
      {"the stages deadlock: stage 0 waits in send to {stage}=1; stage 1 waits "
       "in send to {stage}=0; stage 2 has ended",
       [](Manifest &m) {
         for (CollectiveKind kind : {Send, Recv}) {
           addTransfer(m, 0, kind, 1);
           addTransfer(m, 1, kind, 0);
         }
       }},
      {"stage 2 waits in recv from {stage}=0",
       [](Manifest &m) {
         for (int64_t stage = 0; stage < 3; ++stage) {
           addTransfer(m, stage, Recv, (stage + 1) % 3);
           addTransfer(m, stage, Send, (stage + 2) % 3);
         }
       }},
      {"deadlock", [](Manifest &m) { pipelineOf(m, 0).lead = 0; }},
      {"deadlock", [](Manifest &m) { pipelineOf(m, 2).lead = 2; }},
      {"deadlock", [](Manifest &m) { pipelineOf(m, 1).microbatches = 3; }},
      {"deadlock",
       [](Manifest &m) { pipelineOf(m, 1).backward.sends.clear(); }},
      {"stage 0 waits in a guard; stage 1 has ended",
       [](Manifest &m) { m.stages[1].schedule.pop_back(); }},
      {"stage 0 waits in a guard; stage 1 waits in recv",
       [](Manifest &m) {
         addTransfer(m, 0, Send, 1);
         addTransfer(m, 1, Recv, 0);
         std::swap(m.stages[1].schedule[1], m.stages[1].schedule[2]);
       }},
      {"which expects 2 of f32",
       [](Manifest &m) {
         pipelineOf(m, 1).forward.receives[0].exchange.count = 2;
       }},
      {"stage 1: all_reduce over {stage} spans stages",
       [](Manifest &m) {
         pipelineOf(m, 1).forward.steps.push_back(
             {Collective{{.group = {m.stageAxis}}}});
       }},
      {"a branch, a loop or a pass waits for other stages",
       [](Manifest &m) {
         m.stages[0].schedule.push_back(
             {Branch{.thenSteps = {{Transfer{{message(m, Send, 1)}}}}}});
         addTransfer(m, 1, Recv, 0);
       }},
      {"is no message between two stages",
       [](Manifest &m) { addTransfer(m, 0, Send, 3); }},
      {"is no message between two stages",
       [](Manifest &m) { addTransfer(m, 1, Send, 1); }},
      {"cannot have a lag of -1",
       [](Manifest &m) { pipelineOf(m, 1).lag = -1; }},
      {"cannot have a lag of 3", [](Manifest &m) { pipelineOf(m, 1).lag = 3; }},
      {"a deferred pass cannot have messages",
       [](Manifest &m) {
         pipelineOf(m, 1).deferred.sends = {message(m, Send, 0)};
       }},
      {"stage 1: all_reduce over {stage} spans stages",
       [](Manifest &m) {
         pipelineOf(m, 1).deferred.steps = {
             {Collective{{.group = {m.stageAxis}}}}};
       }},
      {"needs 3 stages", [](Manifest &m) { m.stages.pop_back(); }},
      {"cannot run",
       [](Manifest &m) { pipelineOf(m, 0).microbatches = INT64_MAX; }},
      {"do not fit",
       [](Manifest &m) {
         pipelineOf(m, 0).forward.sends[0].buffer.terms = {
             {LoopCounter{0, 3}, 32}};
       }},
      {"'w' is not on this stage", [](Manifest &m) {
         m.tensors = {{.name = "w", .stages = {1}, .stageAxis = m.stageAxis}};
         m.stages[0].schedule.push_back({Copy{{Space::Tensor}, {}, 4}});
       }}};
  for (const auto &[complaint, plant] : faults) {
    Bundle bundle = chain(3, 4);
    plant(bundle.manifest);
    EXPECT_TRUE(failsWith(verifyBundle(bundle), complaint)) << complaint;
  }
}

} // namespace
} // namespace shardwright::runtime
