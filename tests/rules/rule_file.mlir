// RUN: spmd-opt %s --rules %S/inputs/plain.rules --spmd-pipeline > %t.plain
// RUN: FileCheck %s < %t.plain

// How the file is laid out and encoded makes no difference.
// DEFINE: %{same} = spmd-opt %s --rules %t.rules --spmd-pipeline | diff - %t.plain
// RUN: cp %S/inputs/dressed.rules %t.rules && %{same}
// RUN: printf '\357\273\277' > %t.rules && sed 's/$/\r/' %S/inputs/dressed.rules >> %t.rules && %{same}
// RUN: head -c -1 %S/inputs/plain.rules > %t.rules && %{same}
// RUN: iconv -f UTF-8 -t UTF-16 %S/inputs/dressed.rules > %t.rules && %{same}

// Nor does the way in which the passes and the files are named.
// RUN: spmd-opt %s --rules %S/inputs/plain.rules --pass-pipeline='builtin.module(spmd-pipeline)' | diff - %t.plain
// RUN: head -1 %S/inputs/plain.rules > %t.first && tail -1 %S/inputs/plain.rules > %t.second
// RUN: spmd-opt %s --rules %t.first --rules %t.second --rules %t.first --spmd-pipeline | diff - %t.plain

// A module keeps the rules that a pass or a plan gives it.
// DEFINE: %{opt} = spmd-opt --allow-unregistered-dialect
// RUN: %{opt} %s --spmd-load-rules=files=%S/inputs/plain.rules | %{opt} --spmd-pipeline | FileCheck %s
// RUN: rm -rf %t.d && mkdir %t.d && cp %t.first %t.d/first.rules
// RUN: echo 'rules: [first.rules, {my.größe: "x(...) -> y(...) keeps sum: x -> y"}]' > %t.d/plan.yaml
// RUN: %{opt} %s --spmd-annotate=plan=%t.d/plan.yaml | %{opt} --spmd-pipeline | FileCheck %s

spmd.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @main(%arg0: tensor<4x3xf32> {{.*}}, %arg1: tensor<3x8xf32>
// CHECK:       spmd.fill_padding sum{"x"} %arg0 dim 1 of 5
// CHECK:       %[[PART:.*]] = "my.project"
// CHECK-NEXT:  %[[KEPT:.*]] = "my.gr{{.*}}e"(%[[PART]])
// CHECK-NEXT:  spmd.all_reduce sum{"x"} %[[KEPT]]
func.func @main(%x: tensor<4x5xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"x"}]>},
                %w: tensor<5x8xf32>) -> tensor<4x8xf32> {
  %0 = "my.project"(%x, %w) : (tensor<4x5xf32>, tensor<5x8xf32>) -> tensor<4x8xf32>
  %1 = "my.größe"(%0) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}
