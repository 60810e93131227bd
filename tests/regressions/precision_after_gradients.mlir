// RUN: spmd-opt %s --nn-differentiate --nn-set-precision --verify-diagnostics

func.func @main(%logits: tensor<8x2xf32> {spmd.role = "parameter"}, %labels: tensor<8xi64>) -> tensor<f32> {
  // expected-error @+1 {{set the precision before --nn-differentiate}}
  %loss, %lse = nn.cross_entropy sum %logits, %labels
      : (tensor<8x2xf32>, tensor<8xi64>) -> (tensor<f32>, tensor<8xf32>)
  return %loss : tensor<f32>
}
