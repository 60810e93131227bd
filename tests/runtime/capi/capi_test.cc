#include "shardwright/runtime/bundle/bundle.h"
#include "shardwright/runtime/capi/runtime.h"
#include "shardwright/tests/runtime/testing.h"

#include <thread>

namespace shardwright::runtime {
namespace {

testing::AssertionResult refused(int code, std::string_view part) {
  return failsWith(code == 0 ? Status() : Status::failure(swRuntimeError()),
                   part);
}

/// Has a program on two ranks that doubles its input, of the shape [3], with an
/// all-reduce between the replicas.
class CApi : public testing::Test {
protected:
  void SetUp() override {
    Bundle bundle;
    Manifest &manifest = bundle.manifest;
    manifest.mesh = {{"x", 2}};
    manifest.tensors = {{.name = "in",
                         .type = ElementType::I32,
                         .shape = {3},
                         .sharding = {{}}},
                        {.name = "out",
                         .role = Role::Result,
                         .type = ElementType::I32,
                         .shape = {3},
                         .sharding = {{}}}};
    manifest.schedule = {{Collective{
        {.type = ElementType::I32, .count = 3, .group = {{1, 2, "x"}}},
        {Space::Tensor, 0},
        {Space::Tensor, 1}}}};
    ASSERT_TRUE(succeeds(writeBundle(bundle, folder)));
    ASSERT_EQ(swProgramLoad(folder.c_str(), nullptr, nullptr, &program), 0)
        << swRuntimeError();
  }

  void TearDown() override { EXPECT_EQ(swProgramDestroy(program), 0); }

  void expectDoubling(int64_t value) {
    std::array<int64_t, 3> in = {value, -value, 0};
    std::array<int32_t, 3> out = {};
    SwTensor input{"i64", 1, &kLength, in.data()},
        result{"i32", 1, &kLength, out.data()};
    ASSERT_EQ(swProgramRun(program, &input, 1, &result, 1, 0), 0)
        << swRuntimeError();
    EXPECT_EQ(out[0], 2 * value);
    EXPECT_EQ(out[1], -2 * value);
  }

  static constexpr int64_t kLength = 3;
  std::string folder = testFolder();
  SwProgram *program = nullptr;
};

TEST_F(CApi, RefusesBadCallsAndStillWorks) {
  std::array<int64_t, 3> data = {1, 2, int64_t{1} << 40};
  auto run = [&](const char *type, int64_t length, void *values) {
    SwTensor input{type, 1, &length, values}, dropped{};
    return swProgramRun(program, &input, 1, &dropped, 1, 0);
  };
  EXPECT_TRUE(
      refused(run("i32", 2, data.data()), "'in' must be i32[3], not i32[2]"));
  EXPECT_TRUE(refused(run("f32", 3, data.data()), "not f32[3]"));
  EXPECT_TRUE(refused(run("i64", 3, data.data()), "does not fit the type i32"));
  EXPECT_TRUE(refused(run("int", 3, data.data()), "not an element type"));
  EXPECT_TRUE(refused(run("i32", -1, data.data()), "cannot have the shape"));
  EXPECT_TRUE(refused(run("i32", 3, nullptr), "NULL"));
  EXPECT_TRUE(
      refused(swProgramRun(program, nullptr, 0, nullptr, 0, 0), "not 0 and 0"));
  EXPECT_TRUE(refused(swProgramLoadWeights(nullptr, "file"), "NULL"));
  EXPECT_TRUE(refused(swProgramLoadWeights(program, nullptr),
                      "a required argument is NULL"));
  for (int64_t count : {1, -1})
    EXPECT_TRUE(refused(swProgramRun(program, nullptr, count, nullptr, 0, 0),
                        "a list of tensors is NULL, or has a negative length"));
  EXPECT_TRUE(refused(swProgramSaveCheckpoint(program, folder.c_str(), "{"),
                      "not valid JSON"));
  EXPECT_EQ(run("i32", 3, data.data()), 0);
  expectDoubling(21);
}

TEST_F(CApi, RefusesBadOptions) {
  SwProgram *other = nullptr;
  auto load = [&](const char *options) {
    return swProgramLoad(folder.c_str(), options, nullptr, &other);
  };
  EXPECT_TRUE(refused(load(R"({"thread": 1})"), "'thread' is not an option"));
  EXPECT_TRUE(refused(load(R"({"timeout": 0})"), "above 0"));
  EXPECT_TRUE(refused(load(R"({"threads": -1})"), "cannot have -1 threads"));
  EXPECT_TRUE(refused(load(R"({"processes": true})"), "2 ranks, but 1"));
  EXPECT_EQ(other, nullptr);
}

TEST_F(CApi, RefusesAProgramThatDoesNotFitInMemory) {
  ASSERT_TRUE(
      succeeds(writeBundle({{.arenaBytes = int64_t{1} << 50}}, folder)));
  SwProgram *huge = nullptr;
  EXPECT_TRUE(refused(swProgramLoad(folder.c_str(), nullptr, nullptr, &huge),
                      "out of memory"));
}

TEST_F(CApi, ThreadsTakeTurns) {
  std::array<std::jthread, 3> callers;
  for (int64_t i = 0; i < std::ssize(callers); ++i)
    callers[i] = std::jthread([&, i] {
      for (int call = 0; call < 50; ++call)
        expectDoubling(100 * i + call);
    });
}

TEST_F(CApi, AnInterruptEndsAnEndlessCall) {
  Bundle bundle{
      {.mesh = {{"x", 2}},
       .schedule = {{Loop{0,
                          int64_t{1} << 50,
                          1,
                          {{Collective{{.group = {{1, 2, "x"}}}}}}}}}}};
  ASSERT_TRUE(succeeds(writeBundle(bundle, folder)));
  SwProgram *endless = nullptr;
  ASSERT_EQ(swProgramLoad(folder.c_str(), nullptr, program, &endless), 0);
  {
    std::jthread interrupter([&](const std::stop_token &stop) {
      while (!stop.stop_requested())
        swProgramInterrupt(endless);
    });
    EXPECT_TRUE(refused(swProgramRun(endless, nullptr, 0, nullptr, 0, 0),
                        "interrupted"));
  }
  EXPECT_EQ(swProgramDestroy(endless), 0);
  expectDoubling(5);
}

TEST_F(CApi, AForkedProcessIsRefusedAndDoesNotHang) {
  auto inChild = [&] {
    bool isRefused =
        refused(swProgramRun(program, nullptr, 0, nullptr, 0, 0), "forked");
    std::_Exit(isRefused ? swProgramDestroy(program) : 1);
  };
  EXPECT_EXIT(inChild(), testing::ExitedWithCode(0), "");
}

} // namespace

} // namespace shardwright::runtime
