spmd.mesh @mesh = <["data"=2, "model"=4]>

func.func @main(
    %x: tensor<13x16xf32> {spmd.sharding = #spmd.sharding<@mesh, [{"data"}, {}]>},
    %up: tensor<16x64xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {"model"}]>},
    %down: tensor<64x16xf32>) -> tensor<16xf32> {
  %0 = tiny.dense %x, %up : (tensor<13x16xf32>, tensor<16x64xf32>) -> tensor<13x64xf32>
  %1 = tiny.relu %0 : (tensor<13x64xf32>) -> tensor<13x64xf32>
  %2 = tiny.dense %1, %down : (tensor<13x64xf32>, tensor<64x16xf32>) -> tensor<13x16xf32>
  %3 = tiny.sum %2 : (tensor<13x16xf32>) -> tensor<16xf32>
  return %3 : tensor<16xf32>
}
