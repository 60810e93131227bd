#ifndef SHARDWRIGHT_DIALECTS_EXEC_DIALECT_TD
#define SHARDWRIGHT_DIALECTS_EXEC_DIALECT_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Exec_Dialect : Dialect {
  let name = "exec";
  let cppNamespace = "::shardwright::exec";
  let summary = "Kernels, buffers and launches";
  let description = [{
    What one device runs, for any target. A module holds kernels, and a
    function that launches them between matrix products and collectives.

    The function's ops work on tensors after `--exec-fuse` and on buffers after
    `--exec-schedule`. Either way they address an operand as a flat array of
    elements, so only its element type and size matter.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect",
    "::shardwright::spmd::SpmdDialect",
  ];
  let extraClassDeclaration = [{
  private:
    void addKernelOps();
    void addProgramOps();
  }];
}

class Exec_Op<string mnemonic, list<Trait> traits = []>
    : Op<Exec_Dialect, mnemonic, traits>;

class Exec_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = Exec_Dialect.cppNamespace;
}

def Exec_Combiner : Exec_Enum<"Combiner", "how two elements become one", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Max", 1, "max">,
  I32EnumAttrCase<"Min", 2, "min">,
]>;

def Exec_CollectiveKind : Exec_Enum<"CollectiveKind", "a collective", [
  I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
  I32EnumAttrCase<"AllGather", 1, "all_gather">,
  I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">,
  I32EnumAttrCase<"AllToAll", 3, "all_to_all">,
  I32EnumAttrCase<"Permute", 4, "permute">,
]>;

#endif
