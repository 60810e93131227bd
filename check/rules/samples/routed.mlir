// Samples for `spmd-check rules`: the products of a mixture of experts.

!tokens = tensor<5x3xf32>
!slots = tensor<5x2x2xf32>
!weights = tensor<7x2x3xf32>
!ids = tensor<5x2xi64>

func.func @layer(%x: !tokens, %w: !weights, %ids: !ids) {
  %h = nn.routed_einsum "th,eih->tki" %x, %w by "tk->e" %ids : (!tokens, !weights, !ids) -> !slots
  %y = nn.routed_einsum "tki,eih->th" %h, %w by "tk->e" %ids : (!slots, !weights, !ids) -> !tokens
  %dw = nn.routed_einsum "th,tki->eih" %x, %h by "tk->e" %ids : (!tokens, !slots, !ids) -> !weights
  return
}

// Every slot goes to one expert.
func.func @crowded(%x: tensor<2x3x2xf32>, %w: tensor<4x2x2xf32>, %ids: tensor<2x3x1xi32> {check.value = 3}) {
  %y = nn.routed_einsum "ehi,bsh->bsi" %w, %x by "bsk->e" %ids
      : (tensor<4x2x2xf32>, tensor<2x3x2xf32>, tensor<2x3x1xi32>) -> tensor<2x3x2xf32>
  return
}

func.func @groups(%x: !tokens, %w: tensor<3x3x4xf32>, %count: tensor<i32> {check.value = 5},
    %sizes: tensor<3xi32> {check.value = dense<[2, 0, 3]> : tensor<3xi32>}) {
  %y = nn.grouped_matmul %x, %w sizes %sizes balanced 5
      : (!tokens, tensor<3x3x4xf32>, tensor<3xi32>) -> tensor<5x4xf32>
  %dw = nn.grouped_outer %x, %y sizes %sizes balanced 5
      : (!tokens, tensor<5x4xf32>, tensor<3xi32>) -> tensor<3x3x4xf32>
  %real = nn.leading_rows %x, %count : (!tokens, tensor<i32>) -> !tokens
  return
}
