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
  ~CompilerApi() override { shardwrightCompilerDestroy(compiler); }

  bool shard(const char *plan) {
    return shardwrightCompilerShard(compiler, kModel, "net.mlir", plan,
                                    "plan.yaml", "cpu", "");
  }
  const char *errors() { return shardwrightCompilerErrors(compiler); }

  ShardwrightCompiler *compiler = shardwrightCompilerCreate();
};

TEST_F(CompilerApi, PrintsReadableSyntaxWithLocations) {
  const char *text = shardwrightCompilerPrint(compiler, kModel, "net.mlir");
  EXPECT_THAT(text, HasSubstr("nn.tanh %arg0"));
  EXPECT_THAT(text, HasSubstr(R"("net.py":3:0)"));
}

TEST_F(CompilerApi, NeedsAProgramFirst) {
  EXPECT_EQ(shardwrightCompilerReport(compiler, "json"), nullptr);
  EXPECT_EQ(shardwrightCompilerExplain(compiler, "arg0"), nullptr);
  EXPECT_FALSE(shardwrightCompilerWriteBundle(compiler, "unwritten"));
  EXPECT_STREQ(errors(), "error: no model has been sharded yet\n");
}

TEST_F(CompilerApi, KeepsItsProgramAfterAFailure) {
  ASSERT_TRUE(shard("{mesh: {x: 2}, shard: {arg0: [x]}}")) << errors();
  EXPECT_FALSE(shard("{mesh: {x: 4}, shard: {arg0: [y]}}"));
  EXPECT_THAT(errors(), HasSubstr("plan.yaml:1:31: error: 'arg0'"));
  EXPECT_EQ(shardwrightCompilerReport(compiler, "xml"), nullptr);
  EXPECT_THAT(errors(), HasSubstr("not 'xml'"));

  EXPECT_THAT(shardwrightCompilerReport(compiler, "table"),
              HasSubstr("Mesh x=2"));
  EXPECT_STREQ(errors(), "");
  EXPECT_THAT(shardwrightCompilerExplain(compiler, "result0"),
              HasSubstr(R"('result0' is sharded [{"x"}])"));
}

TEST_F(CompilerApi, WritesItsBundleMoreThanOnce) {
  ASSERT_TRUE(shard("")) << errors();
  for (const char *name : {"first", "second"}) {
    std::string folder = testing::TempDir() + name;
    ASSERT_TRUE(shardwrightCompilerWriteBundle(compiler, folder.c_str()))
        << errors();
    EXPECT_TRUE(std::filesystem::exists(folder + "/manifest.json"));
  }
}

} // namespace
