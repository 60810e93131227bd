// RUN: spmd-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<3xf32>, %b: tensor<4xf32>) {
  // expected-error @below {{cannot broadcast [3] with [4]}}
  %0 = nn.add %a, %b : (tensor<3xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<3xf16>) {
  // expected-error @below {{requires the same element type}}
  %0 = nn.add %a, %b : (tensor<3xf32>, tensor<3xf16>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @below {{must be statically shaped tensor}}
  %0 = nn.exp %a : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: f32) {
  // expected-error @below {{must be statically shaped tensor}}
  %0 = nn.select %a, %a, %a : (f32, f32, f32) -> f32
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{cannot make 8 elements of 6}}
  %0 = nn.reshape %a : (tensor<6xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x2xf32>) {
  // expected-error @below {{needs a permutation}}
  %0 = nn.transpose %a [0, 2] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @below {{cannot broadcast size 2 to 3}}
  %0 = nn.broadcast %a dims [1] : (tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{needs 0 <= start <= stop <= 6}}
  %0 = nn.slice %a dim 0 from 2 to 7 : (tensor<6xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{needs a value of type 'f32'}}
  %0 = nn.pad %a dim 0 low 1 high 0 {value = 0} : (tensor<6xf32>) -> tensor<7xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{names dimension -1}}
  %0 = nn.softmax %a dim -1 : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @f(%a: tensor<6xi1>) {
  // expected-error @below {{cannot sum booleans}}
  %0 = nn.reduce sum %a dims [0] : (tensor<6xi1>) -> tensor<i1>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{cannot multiply}}
  %0 = nn.matmul %a, %a : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{gives 'k' the sizes 3 and 2}}
  %0 = nn.einsum "ik,kj->ij" %a, %a : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{needs 'k' in two or three terms}}
  %0 = nn.einsum "ik,ij->i" %a, %a : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %i: tensor<1x3xi64>) {
  // expected-error @below {{needs indices of shape [2, 3], not [1, 3]}}
  %0 = nn.gather %a, %i dim 1 : (tensor<2x3xf32>, tensor<1x3xi64>) -> tensor<1x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @below {{needs p between 0 and 1}}
  %0:2 = nn.dropout %a {p = 1.5} : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xi1>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %w: tensor<2xf32>) {
  // expected-error @below {{needs a scale or bias of shape [3], not [2]}}
  %0:2 = nn.rms_norm %a scale %w axis 1 : (tensor<2x3xf32>, tensor<2xf32>) -> (tensor<2x3xf32>, tensor<2xf32>)
  return
}

// -----

func.func @f(%q: tensor<3x4x8xf32>, %k: tensor<2x4x8xf32>) {
  // expected-error @below {{cannot share 2 key heads among 3 query heads}}
  %0:2 = nn.attention %q, %k, %k
      : (tensor<3x4x8xf32>, tensor<2x4x8xf32>, tensor<2x4x8xf32>) -> (tensor<3x4x8xf32>, tensor<3x4xf32>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %y: tensor<3xi64>) {
  // expected-error @below {{needs labels of shape [2], not [3]}}
  %0:2 = nn.cross_entropy sum %a, %y : (tensor<2x3xf32>, tensor<3xi64>) -> (tensor<f32>, tensor<3xf32>)
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a number or dense elements as its value}}
  %0 = "nn.constant"() {value = "one"} : () -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{needs one entry in dims for each input dimension}}
  %0 = nn.broadcast %a dims [0] : (tensor<2x3xf32>) -> tensor<2x3x4xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{needs increasing dims}}
  %0 = nn.broadcast %a dims [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{needs a positive step}}
  %0 = nn.slice %a dim 0 from 0 to 6 step 0 : (tensor<6xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs an input}}
  %0 = nn.concat dim 0 : () -> tensor<0xf32>
  return
}

// -----

func.func @f(%a: tensor<6xf32>) {
  // expected-error @below {{cannot pad by a negative count}}
  %0 = nn.pad %a dim 0 low -1 high 0 {value = 0.0 : f32} : (tensor<6xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{needs increasing dims}}
  %0 = nn.reduce sum %a dims [1, 1] : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

!deep = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x2x2xf32>
func.func @f(%a: !deep) {
  // expected-error @below {{has more than 26 leading dimensions}}
  %0 = nn.matmul %a, %a : (!deep, !deep) -> !deep
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<2xf16>) {
  // expected-error @below {{needs operands of one element type}}
  %0 = nn.einsum "k,k->" %a, %b : (tensor<2xf32>, tensor<2xf16>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<2xf16>) {
  // expected-error @below {{needs a result of the operands' element type or f32}}
  %0 = nn.einsum "k,k->" %a, %a : (tensor<2xf16>, tensor<2xf16>) -> tensor<bf16>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{needs an output or gradient of type 'tensor<2x3xf32>', not 'tensor<2x3xf16>'}}
  %0:2 = nn.rms_norm %a axis 1 : (tensor<2x3xf32>) -> (tensor<2x3xf16>, tensor<2xf32>)
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{needs a statistic of type 'tensor<2xf32>', not 'tensor<3xf32>'}}
  %0:2 = nn.rms_norm %a axis 1 : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>)
  return
}
