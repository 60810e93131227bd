// RUN: spmd-opt %s --spmd-to-collectives --verify-diagnostics

spmd.mesh @mesh = <["x"=2]>
// expected-error @+1 {{uses its operand 0 before that is defined}}
%a = spmd.reshard %a <@mesh, [{"x"}]> : tensor<4xf32>
