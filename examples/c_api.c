// Compiles a model for two devices and runs it, through the two C APIs.

#include <stdio.h>

#include "shardwright/mlir/capi/compiler.h"
#include "shardwright/runtime/capi/runtime.h"

static const char *const kModel =
    "func.func @main(%x: tensor<5xf32> {spmd.name = \"x\"}) -> tensor<f32> {"
    "  %0 = nn.reduce sum %x dims [0] : (tensor<5xf32>) -> tensor<f32>"
    "  return %0 : tensor<f32>"
    "}";
static const char *const kPlan = "{mesh: {data: 2}, shard: {x: [data]}}";

int main(void) {
  SwCompiler *compiler = swCompilerCreate();
  int failed =
      swCompilerShard(compiler, kModel, "model", kPlan, "plan", "cpu", "") ||
      swCompilerWriteBundle(compiler, "sum.bundle");
  fputs(swCompilerErrors(compiler), stderr);
  swCompilerDestroy(compiler);
  if (failed)
    return 1;

  float x[] = {1, 2, 3, 4, 5}, sum;
  int64_t shape[] = {5};
  SwTensor input = {"f32", 1, shape, x}, result = {"f32", 0, NULL, &sum};
  SwProgram *program;
  if (swProgramLoad("sum.bundle", NULL, NULL, &program) ||
      swProgramRun(program, &input, 1, &result, 1, 0)) {
    fprintf(stderr, "%s\n", swRuntimeError());
    return 1;
  }
  printf("%g\n", sum);
  return swProgramDestroy(program);
}
