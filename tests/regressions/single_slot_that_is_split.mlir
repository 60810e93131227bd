// RUN: spmd-check %s
// A token's one slot is split, so %scale differs between devices and must travel with the rows.

spmd.mesh @mesh = <["x"=3]>

!slots = tensor<7x1x3xf32>
!weights = tensor<8x3x3xf32>

func.func @main(%x: tensor<7x3xf32>, %ids: tensor<7x1xi32>, %scale: tensor<1x3xf32>,
    %w: !weights {spmd.sharding = #spmd.sharding<@mesh, [{"x"}, {}, {}]>}) -> tensor<7x3xf32> {
  %h = nn.routed_einsum "th,ehi->tki" %x, %w by "tk->e" %ids : (tensor<7x3xf32>, !weights, tensor<7x1xi32>) -> !slots
  %split = spmd.reshard %h <@mesh, [{}, {"x"}, {}]> : !slots
  %scaled = nn.mul %split, %scale : (!slots, tensor<1x3xf32>) -> !slots
  %y = nn.routed_einsum "tkh,ehi->ti" %scaled, %w by "tk->e" %ids : (!slots, !weights, tensor<7x1xi32>) -> tensor<7x3xf32>
  return %y : tensor<7x3xf32>
}
