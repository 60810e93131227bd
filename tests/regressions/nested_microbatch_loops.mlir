// The branch runs for each microbatch, and has a loop of its own over all of
// them for the mean. The iota in that loop is not the one outside it.

// RUN: spmd-check %s --plan '{microbatches: 2}' --target cpu

!x = tensor<3x6xf32>
func.func @main(%x: !x, %flag: tensor<i1> {check.value = dense<true> : tensor<i1>}) -> !x {
  %rows = nn.iota dim 0 : !x
  %y = nn.add %x, %rows : (!x, !x) -> !x
  %taken = tensor.extract %flag[] : tensor<i1>
  %z = scf.if %taken -> !x {
    %mean = nn.reduce mean %y dims [0, 1] : (!x) -> tensor<f32>
    %shifted = nn.add %y, %mean : (!x, tensor<f32>) -> !x
    scf.yield %shifted : !x
  } else {
    scf.yield %y : !x
  }
  return %z : !x
}
