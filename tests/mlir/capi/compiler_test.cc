#include "shardwright/mlir/capi/compiler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

using testing::HasSubstr;

namespace {

constexpr const char *kModel = R"(
  func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
    %y = "nn.tanh"(%x) : (tensor<8xf32>) -> tensor<8xf32> loc("net.py":3:0)
    return %y : tensor<8xf32>
  })";

class CompilerApi : public testing::Test {
protected:
  ~CompilerApi() override { swCompilerDestroy(compiler); }

  bool shard(const char *plan) {
    return swCompilerShard(compiler, kModel, "net.mlir", plan, "plan.yaml",
                           "cpu", nullptr) == 0;
  }
  const char *errors() { return swCompilerErrors(compiler); }

  SwCompiler *compiler = swCompilerCreate();
};

TEST_F(CompilerApi, PrintsReadableSyntaxWithLocations) {
  const char *text = swCompilerPrint(compiler, kModel, "net.mlir");
  EXPECT_THAT(text, HasSubstr("nn.tanh %arg0"));
  EXPECT_THAT(text, HasSubstr(R"("net.py":3:0)"));
}

TEST_F(CompilerApi, NeedsAProgramFirst) {
  EXPECT_EQ(swCompilerReport(compiler, "json"), nullptr);
  EXPECT_EQ(swCompilerExplain(compiler, "arg0"), nullptr);
  EXPECT_NE(swCompilerWriteBundle(compiler, "unwritten"), 0);
  EXPECT_STREQ(errors(), "error: no model has been sharded yet\n");
}

TEST_F(CompilerApi, KeepsItsProgramAfterAFailure) {
  ASSERT_TRUE(shard("{mesh: {x: 2}, shard: {arg0: [x]}}")) << errors();
  EXPECT_FALSE(shard("{mesh: {x: 4}, shard: {arg0: [y]}}"));
  EXPECT_THAT(errors(), HasSubstr("plan.yaml:1:31: error: 'arg0'"));
  EXPECT_EQ(swCompilerReport(compiler, "xml"), nullptr);
  EXPECT_THAT(errors(), HasSubstr("not 'xml'"));

  EXPECT_THAT(swCompilerReport(compiler, "table"), HasSubstr("Mesh x=2"));
  EXPECT_STREQ(errors(), "");
  EXPECT_THAT(swCompilerExplain(compiler, "result0"),
              HasSubstr(R"('result0' is sharded [{"x"}])"));
}

TEST_F(CompilerApi, GivesThePlanThatItFoundAndComparesWithIt) {
  EXPECT_EQ(swCompilerPlan(compiler, "yaml", nullptr), nullptr);
  EXPECT_EQ(swCompilerCompare(compiler), nullptr);
  ASSERT_TRUE(shard("{devices: 2, hardware: h100}")) << errors();
  EXPECT_EQ(swCompilerPlan(compiler, "toml", nullptr), nullptr);
  EXPECT_THAT(errors(), HasSubstr("not 'toml'"));
  EXPECT_THAT(swCompilerPlan(compiler, "json", nullptr),
              HasSubstr(R"("hardware": "h100")"));

  std::string found = swCompilerPlan(compiler, "yaml", nullptr);
  EXPECT_THAT(found, HasSubstr("mesh: {"));
  ASSERT_TRUE(shard(found.c_str())) << errors();
  EXPECT_THAT(swCompilerCompare(compiler), HasSubstr("Nothing to change"));
}

TEST_F(CompilerApi, TakesANullStringAsEmpty) {
  EXPECT_NE(swCompilerShard(compiler, nullptr, nullptr, nullptr, nullptr,
                            nullptr, nullptr),
            0);
  ASSERT_TRUE(shard(nullptr)) << errors();
  EXPECT_EQ(swCompilerReport(compiler, nullptr), nullptr);
  EXPECT_EQ(swCompilerExplain(compiler, nullptr), nullptr);
  EXPECT_NE(swCompilerWriteBundle(compiler, nullptr), 0);
}

TEST_F(CompilerApi, WritesItsBundleMoreThanOnce) {
  ASSERT_TRUE(shard("")) << errors();
  for (const char *name : {"first", "second"}) {
    std::string folder = testing::TempDir() + name;
    ASSERT_EQ(swCompilerWriteBundle(compiler, folder.c_str()), 0) << errors();
    EXPECT_TRUE(std::filesystem::exists(folder + "/manifest.json"));
  }
}

} // namespace
