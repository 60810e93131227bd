include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tiny_Dialect : Dialect {
  let name = "tiny";
  let cppNamespace = "::tiny";
}

class Tiny_Op<string mnemonic, dag inputs> : Op<Tiny_Dialect, mnemonic, [Pure]> {
  let arguments = inputs;
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// x times w.
def Tiny_DenseOp : Tiny_Op<"dense", (ins AnyRankedTensor:$x, AnyRankedTensor:$w)>;

// The larger of each element and zero.
def Tiny_ReluOp : Tiny_Op<"relu", (ins AnyRankedTensor:$x)>;

// The sums of a matrix's rows, or else those of its columns.
def Tiny_SumOp : Tiny_Op<"sum", (ins AnyRankedTensor:$x, UnitAttr:$rows)>;
