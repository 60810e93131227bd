// RUN: spmd-opt %s --split-input-file --spmd-report=json -o /dev/null | FileCheck %s

// The ring model, for 96 elements of f32 in groups of 4 and 8.
// CHECK:      "bytes_sent_per_device": 2784
// CHECK:      "kind":"all_reduce","axes":["model"],"bytes_sent":576,"location":"net.py:7","module":"h.3.mlp","layer":"h.3"
// CHECK-SAME: "cause":"a sum","from":"before","to":"after","group_size":4,"type":"f32","elements":96,"count":1,"conditional":false
// CHECK-NEXT: "kind":"all_gather","axes":["model"],"bytes_sent":1152,"location":"{{.*}}json.mlir{{.*}}"
// CHECK-NEXT: "kind":"reduce_scatter","axes":["data","model"],"bytes_sent":336
// CHECK-NEXT: "kind":"all_to_all","axes":["model","data"],"bytes_sent":336
// CHECK-NEXT: "kind":"permute","axes":["data","model"],"bytes_sent":384
// A group of one device sends nothing.
// CHECK-NOT:  "kind"
// CHECK:      ]
spmd.mesh @mesh = <["data"=2, "model"=4, "one"=1]>
func.func @main(%x: tensor<8x12xf32>) attributes {spmd.partitioned} {
  %0 = spmd.all_reduce sum{"model"} %x on @mesh {spmd.cause = "a sum", spmd.from = "before", spmd.to = "after"}
      : tensor<8x12xf32> loc("h.3.mlp"("net.py":7:0))
  %1 = spmd.all_gather {"model"} %x dim 0 on @mesh : tensor<8x12xf32> -> tensor<32x12xf32>
  %2 = spmd.reduce_scatter sum{"data", "model"} %x dim 0 on @mesh : tensor<8x12xf32> -> tensor<1x12xf32>
  %3 = spmd.all_to_all {"model", "data"} %x split 0 concat 0 on @mesh : tensor<8x12xf32> -> tensor<8x12xf32>
  %4 = spmd.permute {"data", "model"} to {"model", "data"} %x on @mesh : tensor<8x12xf32>
  %5 = spmd.all_reduce sum{"one"} %x on @mesh : tensor<8x12xf32>
  return
}

// -----

// Loops multiply, and a branch counts as its dearer arm. A product is 2 * 2 * 3 * 5.
// CHECK:      "bytes_sent_per_device": 36
// CHECK-NEXT: "flops_per_device": 180
// CHECK:      "axes":["x:(1)2"],"bytes_sent":36,{{.*}}"group_size":2,"type":"bf16","elements":6,"count":3,"conditional":true
spmd.mesh @mesh = <["x"=4]>
func.func @main(%a: tensor<2x3xbf16>, %b: tensor<5x3xbf16>, %flag: tensor<i1>) attributes {spmd.partitioned} {
  %zero = arith.constant 0 : index
  %two = arith.constant 2 : index
  %five = arith.constant 5 : index
  %taken = tensor.extract %flag[] : tensor<i1>
  scf.for %i = %zero to %five step %two {
    scf.if %taken {
      %0 = spmd.all_reduce sum{"x":(1)2} %a on @mesh : tensor<2x3xbf16>
      %1 = nn.einsum "mk,nk->mn" %a, %b : (tensor<2x3xbf16>, tensor<5x3xbf16>) -> tensor<2x5xbf16>
    } else {
      %2 = nn.einsum "mk,nk->mn" %a, %a : (tensor<2x3xbf16>, tensor<2x3xbf16>) -> tensor<2x2xbf16>
    }
  }
  return
}

// -----

// A fused weight has its user's dimensions, and its update takes no memory.
// CHECK:      "mesh": {
// CHECK-NEXT:   "model": 2
// CHECK-NEXT: }
// CHECK:      "total_bytes_per_device": 384
// CHECK:      "name":"qkv","role":"parameter","type":"f32","shape":[8,24],"sharding":{{\[}}[],["model"]],"local_shape":[8,12],"bytes_per_device":384}
// CHECK-NEXT: ]
spmd.mesh @mesh = <["model"=2]>
func.func @main(%w: tensor<8x3x4xf32> {
    spmd.name = "qkv", spmd.role = "parameter", spmd.global_shape = array<i64: 8, 3, 8>,
    spmd.user_shape = array<i64: 8, 24>, spmd.user_dims = array<i64: 0, 2>,
    spmd.sharding = #spmd.sharding<@mesh, [{}, {}, {"model"}]>})
    -> (tensor<8x3x4xf32> {spmd.updates = 0}) attributes {spmd.partitioned} {
  return %w : tensor<8x3x4xf32>
}
