// Samples for `spmd-check rules`: reductions, products and lookups.

!f = tensor<3x5xf32>

func.func @reductions(%x: !f, %n: tensor<3x5xi32>, %b: tensor<5x2xi1>) {
  %sum = nn.reduce sum %x dims [1] : (!f) -> tensor<3xf32>
  %total = nn.reduce sum %n dims [0, 1] : (tensor<3x5xi32>) -> tensor<i32>
  %mean = nn.reduce mean %x dims [1] : (!f) -> tensor<3xf32>
  %max = nn.reduce max %x dims [0] : (!f) -> tensor<5xf32>
  %min = nn.reduce min %n dims [0] : (tensor<3x5xi32>) -> tensor<5xi32>
  %any = nn.reduce max %b dims [1] : (tensor<5x2xi1>) -> tensor<5xi1>
  %argmax = nn.argmax %x dim 1 : (!f) -> tensor<3xi64>
  %cumsum = nn.cumsum %x dim 1 : (!f) -> !f
  %cummax = nn.cummax %x dim 1 : (!f) -> !f
  %cumsum_grad = nn.cumsum_grad %x dim 1 : (!f) -> !f
  return
}

// The first of equal maxima wins, on whichever device it lies.
func.func @ties(%x: tensor<5xf32> {check.value = dense<[-3.0, -1.0, -2.0, -1.0, -1.0]> : tensor<5xf32>}) {
  %argmax = nn.argmax %x dim 0 : (tensor<5xf32>) -> tensor<i64>
  %top, %ids = nn.top_k %x dim 0 : (tensor<5xf32>) -> (tensor<2xf32>, tensor<2xi64>)
  return
}

func.func @top_k(%x: !f, %n: tensor<7x2xi32>) {
  %top, %ids = nn.top_k %x dim 1 : (!f) -> (tensor<3x4xf32>, tensor<3x4xi64>)
  %sorted:2 = nn.top_k %x dim 1 {smallest} : (!f) -> (!f, tensor<3x5xi64>)
  %low, %rows = nn.top_k %n dim 0 {smallest} : (tensor<7x2xi32>) -> (tensor<3x2xi32>, tensor<3x2xi64>)
  return
}

func.func @products(%a: tensor<2x3x5xf32>, %b: tensor<5x4xf32>, %c: tensor<2x4x5xf32>) {
  %matmul = nn.matmul %a, %b : (tensor<2x3x5xf32>, tensor<5x4xf32>) -> tensor<2x3x4xf32>
  %einsum = nn.einsum "bmk,bnk->nbm" %a, %c : (tensor<2x3x5xf32>, tensor<2x4x5xf32>) -> tensor<4x2x3xf32>
  return
}

func.func @embeddings(%table: tensor<5x3xf32>, %flags: tensor<5x3xi1>, %ids: tensor<7xi64>) {
  %rows = nn.embedding %table, %ids : (tensor<5x3xf32>, tensor<7xi64>) -> tensor<7x3xf32>
  %set = nn.embedding %flags, %ids : (tensor<5x3xi1>, tensor<7xi64>) -> tensor<7x3xi1>
  %grad = nn.embedding_grad %rows, %ids : (tensor<7x3xf32>, tensor<7xi64>) -> tensor<5x3xf32>
  return
}

func.func @gathers(%x: !f, %indices: tensor<3x7xi64>) {
  %picked = nn.gather %x, %indices dim 1 : (!f, tensor<3x7xi64>) -> tensor<3x7xf32>
  %grad = nn.gather_grad %picked, %indices dim 1 : (tensor<3x7xf32>, tensor<3x7xi64>) -> !f
  return
}

func.func @scatters(%x: !f, %indices: tensor<3x7xi64>, %updates: tensor<3x7xf32>,
                    %n: tensor<5xi8>, %at: tensor<7xi32>, %more: tensor<7xi8>) {
  %sums = nn.scatter_reduce sum %x, %indices, %updates dim 1 : (!f, tensor<3x7xi64>, tensor<3x7xf32>) -> !f
  %least = nn.scatter_reduce min %n, %at, %more dim 0 : (tensor<5xi8>, tensor<7xi32>, tensor<7xi8>) -> tensor<5xi8>
  return
}
