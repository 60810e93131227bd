// RUN: spmd-check %s --target cpu --print collectives \
// RUN:   --plan '{mesh: {t: 2}, shard: {qkv.weight: [null, t]}}' | FileCheck %s

// Halving the 48 columns would cut k in two. Each device takes two heads of
// each of q, k and v instead, and only the output projection communicates.

// CHECK:      collectives: 1
// CHECK-NEXT:   all_reduce sum{"t"} tensor<2x6x16xf32>

func.func @main(
    %x: tensor<2x6x16xf32>,
    %fused: tensor<16x48xf32> {spmd.name = "qkv.weight", spmd.role = "parameter"},
    %output: tensor<16x16xf32> {spmd.name = "output.weight", spmd.role = "parameter"})
    -> tensor<2x6x16xf32> {
  %qkv = nn.matmul %x, %fused : (tensor<2x6x16xf32>, tensor<16x48xf32>) -> tensor<2x6x48xf32>
  %q_all = nn.slice %qkv dim 2 from 0 to 16 : (tensor<2x6x48xf32>) -> tensor<2x6x16xf32>
  %q_heads = nn.reshape %q_all : (tensor<2x6x16xf32>) -> tensor<2x6x4x4xf32>
  %q = nn.transpose %q_heads [0, 2, 1, 3] : (tensor<2x6x4x4xf32>) -> tensor<2x4x6x4xf32>
  %k_all = nn.slice %qkv dim 2 from 16 to 32 : (tensor<2x6x48xf32>) -> tensor<2x6x16xf32>
  %k_heads = nn.reshape %k_all : (tensor<2x6x16xf32>) -> tensor<2x6x4x4xf32>
  %k = nn.transpose %k_heads [0, 2, 1, 3] : (tensor<2x6x4x4xf32>) -> tensor<2x4x6x4xf32>
  %v_all = nn.slice %qkv dim 2 from 32 to 48 : (tensor<2x6x48xf32>) -> tensor<2x6x16xf32>
  %v_heads = nn.reshape %v_all : (tensor<2x6x16xf32>) -> tensor<2x6x4x4xf32>
  %v = nn.transpose %v_heads [0, 2, 1, 3] : (tensor<2x6x4x4xf32>) -> tensor<2x4x6x4xf32>
  %heads, %lse = nn.attention %q, %k, %v {causal}
      : (tensor<2x4x6x4xf32>, tensor<2x4x6x4xf32>, tensor<2x4x6x4xf32>)
      -> (tensor<2x4x6x4xf32>, tensor<2x4x6xf32>)
  %by_token = nn.transpose %heads [0, 2, 1, 3] : (tensor<2x4x6x4xf32>) -> tensor<2x6x4x4xf32>
  %joined = nn.reshape %by_token : (tensor<2x6x4x4xf32>) -> tensor<2x6x16xf32>
  %y = nn.matmul %joined, %output : (tensor<2x6x16xf32>, tensor<16x16xf32>) -> tensor<2x6x16xf32>
  return %y : tensor<2x6x16xf32>
}
