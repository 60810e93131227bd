include "mlir/IR/OpBase.td"

def NN_GradientOpInterface : OpInterface<"GradientOpInterface"> {
  let cppNamespace = "::shardwright::nn";
  let description = [{
    An op that knows its reverse-mode derivative. An op without one is
    differentiated through its expansion.
  }];
  let methods = [
    InterfaceMethod<[{
      Gives each operand that wants one its share of `grad`, the gradient of the
      op's first result.
    }], "void", "buildGradients",
    (ins "::shardwright::nn::Backward &":$backward, "::mlir::Value":$grad)>,
    InterfaceMethod<"Whether `buildGradients` knows the gradient of `operand`.",
                    "bool", "coversOperand", (ins "::mlir::OpOperand &":$operand),
                    "", "return true;">,
  ];
}
