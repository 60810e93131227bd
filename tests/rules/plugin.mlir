// DEFINE: %{plugin} = --plugin %S/toy_plugin.so
// RUN: spmd-opt %s %{plugin} --spmd-pipeline | FileCheck %s
// RUN: spmd-check %s %{plugin} | FileCheck %s --check-prefix=SAME
// RUN: spmd-compile %s %{plugin} --report - | FileCheck %s --check-prefix=REPORT
// SAME: ok: the one-device result on 2 devices
// REPORT: all_{{gather|to_all}}

// A rule file comes before the op's interface.
// RUN: echo 'toy.scan x(r c) -> y(r c)' > %t.rules
// RUN: spmd-opt %s %{plugin} --rules %t.rules --spmd-pipeline | FileCheck %s --check-prefix=FILE
// FILE-COUNT-2: "toy.scan"(%arg0) {{.*}} -> tensor<3x6xf32>

// The checker takes the plugin's ops from any function, and wants a sample of each.
// RUN: spmd-check rules %s %{plugin} | FileCheck %s --check-prefix=RIGHT
// RUN: not spmd-check rules %s %{plugin} --rules %t.rules 2>&1 | FileCheck %s --check-prefix=WRONG
// RUN: not spmd-check rules %{plugin} --list 2>&1 | FileCheck %s --check-prefix=UNSAMPLED
// RIGHT: toy.scan: right in {{[0-9]+}} shardings
// WRONG: error: the rule of 'toy.scan' is wrong
// UNSAMPLED: error: there is no sample of 'toy.scan' with a rule

// RUN: not spmd-opt %s --plugin %t.absent 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not spmd-compile %s --plugin %s 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not spmd-check %s --plugin %s 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: cannot load the plugin

spmd.mesh @mesh = <["x"=2]>

// The two ops differ only in an attribute, and so do their rules. The plugin's
// rule for nn.erf replaces the built-in one.
// CHECK:     "toy.scan"(%arg0) {along = 1 : i64} : (tensor<3x6xf32>) -> tensor<3x6xf32>
// CHECK:     "toy.scan"(%{{.*}}) {along = 0 : i64} : (tensor<5x{{[36]}}xf32>)
// CHECK:     nn.erf %{{.*}} : (tensor<5x6xf32>)
func.func @main(%x: tensor<5x6xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<5x6xf32>, tensor<5x6xf32>, tensor<5x6xf32>) {
  %0 = "toy.scan"(%x) {along = 1} : (tensor<5x6xf32>) -> tensor<5x6xf32>
  %1 = "toy.scan"(%x) {along = 0} : (tensor<5x6xf32>) -> tensor<5x6xf32>
  %2 = nn.erf %x : (tensor<5x6xf32>) -> tensor<5x6xf32>
  return %0, %1, %2 : tensor<5x6xf32>, tensor<5x6xf32>, tensor<5x6xf32>
}
