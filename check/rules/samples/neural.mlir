// Samples for `spmd-check rules`: softmax, norms, random ops and attention.

!f = tensor<3x5xf32>
!rows = tensor<3xf32>
!h = tensor<5xf32>

func.func @softmax(%x: !f, %grad: !f) {
  %y = nn.softmax %x dim 1 : (!f) -> !f
  %log = nn.log_softmax %x dim 0 : (!f) -> !f
  %dx = nn.softmax_grad %grad, %y dim 1 : (!f, !f) -> !f
  return
}

func.func @norms(%x: !f, %w: !h, %b: !h, %grad: !f) {
  %y, %mean, %rstd = nn.layer_norm %x scale %w bias %b axis 1 : (!f, !h, !h) -> (!f, !rows, !rows)
  %grads:3 = nn.layer_norm_grad %grad, %x, %mean, %rstd scale %w axis 1
      : (!f, !f, !rows, !rows, !h) -> (!f, !h, !h)
  %z, %rrms = nn.rms_norm %x scale %w axis 1 : (!f, !h) -> (!f, !rows)
  %rms_grads:2 = nn.rms_norm_grad %grad, %x, %rrms scale %w axis 1 : (!f, !f, !rows, !h) -> (!f, !h)
  return
}

func.func @random(%x: !f, %grad: !f) {
  %draw = nn.uniform : () -> !f
  %class = nn.categorical %x : (!f) -> tensor<3x1xi64>
  %classes = nn.categorical %x : (!f) -> tensor<3x2xi64>
  %y, %mask = nn.dropout %x {p = 0.5} : (!f) -> (!f, tensor<3x5xi1>)
  %dx = nn.dropout_grad %grad, %mask {p = 0.5} : (!f, tensor<3x5xi1>) -> !f
  return
}

func.func @random_in_padding(%x: !f, %key: tensor<3xi64>) {
  %draw = nn.uniform key %key : (tensor<3xi64>) -> !f
  %y, %mask = nn.dropout %x key %key {p = 0.5} : (!f, tensor<3xi64>) -> (!f, tensor<3x5xi1>)
  return
}

!q = tensor<3x4x5x2xf32>
!k = tensor<3x2x4x2xf32>
!v = tensor<3x2x4x3xf32>
!out = tensor<3x4x5x3xf32>
!lse = tensor<3x4x5xf32>
!mask = tensor<3x1x5x4xf32>

func.func @grouped_attention(%q: !q, %k: !k, %v: !v, %mask: !mask, %key: tensor<i64>, %grad: !out) {
  %y, %lse = nn.attention %q, %k, %v mask %mask key %key {causal, dropout = 0.25}
      : (!q, !k, !v, !mask, tensor<i64>) -> (!out, !lse)
  %grads:3 = nn.attention_grad %grad, %q, %k, %v, %y, %lse mask %mask key %key {causal, dropout = 0.25}
      : (!out, !q, !k, !v, !out, !lse, !mask, tensor<i64>) -> (!q, !k, !v)
  return
}

!heads = tensor<3x4x2xf32>

func.func @attention_with_a_bias(%q: !heads, %k: !heads, %v: !heads, %bias: tensor<4x4xf32>, %grad: !heads) {
  %y, %lse = nn.attention %q, %k, %v mask %bias {causal, window = 2}
      : (!heads, !heads, !heads, tensor<4x4xf32>) -> (!heads, tensor<3x4xf32>)
  %grads:4 = nn.attention_grad %grad, %q, %k, %v, %y, %lse mask %bias {causal, window = 2}
      : (!heads, !heads, !heads, !heads, !heads, tensor<3x4xf32>, tensor<4x4xf32>)
      -> (!heads, !heads, !heads, tensor<3x4x4xf32>)
  return
}

func.func @attention(%q: !heads, %k: !heads, %v: !heads, %mask: tensor<3x4x4xi1>, %grad: !heads) {
  %y, %lse = nn.attention %q, %k, %v mask %mask
      : (!heads, !heads, !heads, tensor<3x4x4xi1>) -> (!heads, tensor<3x4xf32>)
  %grads:3 = nn.attention_grad %grad, %q, %k, %v, %y, %lse mask %mask
      : (!heads, !heads, !heads, !heads, !heads, tensor<3x4xf32>, tensor<3x4x4xi1>) -> (!heads, !heads, !heads)
  return
}

!line = tensor<2x7x2xf32>
!shared = tensor<1x7x2xf32>
!each = tensor<2x7xf32>
!qdoc = tensor<1x7x1xi64>
!kdoc = tensor<1x1x7xi64>

func.func @attention_in_documents(%q: !line, %k: !shared, %v: !shared, %grad: !line) {
  %ids = nn.constant dense<[0, 0, 0, 1, 1, 2, 0]> : tensor<7xi64>
  %qdoc = nn.reshape %ids : (tensor<7xi64>) -> !qdoc
  %kdoc = nn.reshape %ids : (tensor<7xi64>) -> !kdoc
  %y, %lse = nn.attention %q, %k, %v documents %qdoc, %kdoc {causal}
      : (!line, !shared, !shared, !qdoc, !kdoc) -> (!line, !each)
  %grads:3 = nn.attention_grad %grad, %q, %k, %v, %y, %lse documents %qdoc, %kdoc {causal}
      : (!line, !line, !shared, !shared, !line, !each, !qdoc, !kdoc) -> (!line, !shared, !shared)
  return
}

func.func @attention_part(%q: !q, %k: !k, %v: !v, %key: tensor<i64>, %grad: !out, %expected: !lse) {
  %place = nn.constant dense<[6, 5, 3]> : tensor<3xi64>
  %y, %largest, %total = nn.attention_part %q, %k, %v at %place key %key
      {causal, dropout = 0.25, all_queries = 12, all_keys = 12}
      : (!q, !k, !v, tensor<3xi64>, tensor<i64>) -> (!out, !lse, !lse)
  %grads:3 = nn.attention_part_grad %grad, %q, %k, %v, %largest, %total, %expected at %place key %key
      {causal, dropout = 0.25, all_queries = 12, all_keys = 12}
      : (!out, !q, !k, !v, !lse, !lse, !lse, tensor<3xi64>, tensor<i64>) -> (!q, !k, !v)
  return
}
