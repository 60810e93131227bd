// Each turn of the loop needs all of the batch that the turn before has left.

// RUN: spmd-check %s --plan '{microbatches: 2}' --target cpu
// RUN: spmd-check %s --plan '{mesh: {data: 2}, shard: {x: [data, null]}, microbatches: 2}'

!x = tensor<5x3xf32>
func.func @main(%x: !x {spmd.name = "x"}) -> !x {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %y = scf.for %i = %zero to %three step %one iter_args(%h = %x) -> !x {
    %mean = nn.reduce mean %h dims [0] : (!x) -> tensor<3xf32>
    %scaled = nn.mul %h, %mean : (!x, tensor<3xf32>) -> !x
    %next = nn.tanh %scaled : (!x) -> !x
    scf.yield %next : !x
  }
  return %y : !x
}
