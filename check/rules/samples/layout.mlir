// Samples for `spmd-check rules`: the ops that make and move data.

!f = tensor<3x4xf32>

func.func @made() {
  %splat = nn.constant dense<1.5> : !f
  %table = nn.constant dense<[1, -2, 3]> : tensor<3xi64>
  %iota = nn.iota dim 1 : tensor<2x5xi64>
  %offset = arith.constant 7 : index
  %shifted = nn.iota dim 0 offset %offset : !f
  return
}

func.func @rearranged(%x: !f, %row: tensor<1x3xf32>, %y: tensor<4x6xf32>) {
  %broadcast = nn.broadcast %row dims [0, 1] : (tensor<1x3xf32>) -> tensor<2x3x2xf32>
  %transpose = nn.transpose %x [1, 0] : (!f) -> tensor<4x3xf32>
  %cut = nn.reshape %x : (!f) -> tensor<3x2x2xf32>
  %merged = nn.reshape %y : (tensor<4x6xf32>) -> tensor<1x24xf32>
  %mixed = nn.reshape %y : (tensor<4x6xf32>) -> tensor<6x4xf32>
  return
}

// Padded shards line up: 7 rows on four devices, and 5 columns once the rows are used up.
func.func @uneven(%rows: tensor<7x2xf32>, %columns: tensor<2x5xf32>, %one: tensor<1x4xf32>) {
  %major = nn.reshape %rows : (tensor<7x2xf32>) -> tensor<14xf32>
  %minor = nn.reshape %columns : (tensor<2x5xf32>) -> tensor<10xf32>
  %unit = nn.reshape %one : (tensor<1x4xf32>) -> tensor<1x2x2xf32>
  return
}

func.func @along_a_dimension(%x: !f, %y: tensor<3x2xf32>) {
  %slice = nn.slice %x dim 1 from 1 to 4 step 2 : (!f) -> tensor<3x2xf32>
  %concat = nn.concat %x, %y dim 1 : (!f, tensor<3x2xf32>) -> tensor<3x6xf32>
  %zeros = nn.pad %x dim 0 low 1 high 1 {value = 0.0 : f32} : (!f) -> tensor<5x4xf32>
  %ones = nn.pad %x dim 0 low 2 high 0 {value = 1.0 : f32} : (!f) -> tensor<5x4xf32>
  %offset = arith.constant 1 : index
  %part = nn.dynamic_slice %x, %offset dim 1 : (!f, index) -> tensor<3x2xf32>
  %updated = nn.dynamic_update %x, %y, %offset dim 1 : (!f, tensor<3x2xf32>, index) -> !f
  return
}

// Edges that pass the next shard, and shards that move far.
func.func @far(%x: tensor<11xf32>, %y: tensor<2xf32>, %flags: tensor<7xi1>) {
  %last = nn.slice %x dim 0 from 10 to 11 : (tensor<11xf32>) -> tensor<1xf32>
  %thirds = nn.slice %x dim 0 from 2 to 11 step 3 : (tensor<11xf32>) -> tensor<3xf32>
  %joined = nn.concat %y, %x, %y dim 0 : (tensor<2xf32>, tensor<11xf32>, tensor<2xf32>) -> tensor<15xf32>
  %late = nn.pad %flags dim 0 low 5 high 0 {value = true} : (tensor<7xi1>) -> tensor<12xi1>
  return
}

func.func @checked(%holds: tensor<3x5xi1> {check.value = true}) {
  nn.check %holds, "padding counts as a failure" : tensor<3x5xi1>
  return
}
