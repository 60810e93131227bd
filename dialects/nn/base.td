#ifndef SHARDWRIGHT_DIALECTS_NN_BASE_TD
#define SHARDWRIGHT_DIALECTS_NN_BASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::shardwright::nn";
  let summary = "The ops of transformer models, their gradients and optimizers";
  let description = [{
    Values are tensors of static shape. Integers are signed, and `i1` is a
    boolean that takes one byte. Dimension numbers are never negative.

    A few ops are the *core*, which the interpreter and the back ends implement.
    Every other op states its meaning as an expansion into simpler ops.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect",
  ];
  let hasCanonicalizer = 1;
  let hasConstantMaterializer = 1;
  let extraClassDeclaration = [{
  private:
    void registerCacheOps();
    void registerCustomOps();
    void registerElementwiseOps();
    void registerLayoutOps();
    void registerLinearOps();
    void registerLossOps();
    void registerNeuralOps();
    void registerOptimizerOps();
    void registerRoutedOps();
    void registerWindowOps();
  }];
}

defvar NN_Floats = [F32, F16, BF16];
defvar NN_Integers = [I8, I16, I32, I64];

def NN_Tensor : StaticShapeTensorOf<NN_Floats # NN_Integers # [I1]>;
def NN_NumberTensor : StaticShapeTensorOf<NN_Floats # NN_Integers>;
def NN_FloatTensor : StaticShapeTensorOf<NN_Floats>;
def NN_IntegerTensor : StaticShapeTensorOf<NN_Integers>;
def NN_BitsTensor : StaticShapeTensorOf<NN_Integers # [I1]>;
def NN_BoolTensor : StaticShapeTensorOf<[I1]>;
def NN_F32Tensor : StaticShapeTensorOf<[F32]>;
def NN_MaskTensor : StaticShapeTensorOf<NN_Floats # [I1]>;
def NN_F32Scalar : 0DTensorOf<[F32]>;
def NN_BoolScalar : 0DTensorOf<[I1]>;

def NN_IntAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def NN_RealAttr : FloatAttrBase<F64, "real number"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

class NN_Enum<string name, string summary, list<string> keywords,
              list<string> symbols>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(keywords),
                           I32EnumAttrCase<symbols[i], i, keywords[i]>)> {
  let cppNamespace = "::shardwright::nn";
}

def NN_Comparison : NN_Enum<"Comparison", "comparison",
    ["eq", "ne", "lt", "le", "gt", "ge"], ["Eq", "Ne", "Lt", "Le", "Gt", "Ge"]>;
def NN_ReduceKind : NN_Enum<"ReduceKind", "kind of reduction",
    ["sum", "mean", "max", "min"], ["Sum", "Mean", "Max", "Min"]>;
def NN_LossReduction : NN_Enum<"LossReduction", "reduction of a loss",
    ["none", "sum", "mean"], ["None", "Sum", "Mean"]>;
def NN_DropoutMode : NN_Enum<"DropoutMode", "dropout mode",
    ["upscale_in_train", "downscale_in_infer"],
    ["UpscaleInTrain", "DownscaleInInfer"]>;

// Every op ends in its functional type; `syntax` is what precedes that.
class NN_Op<string mnemonic, string syntax, list<Trait> traits = [Pure]>
    : Op<NN_Dialect, mnemonic, traits> {
  let assemblyFormat =
      syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

#endif // SHARDWRIGHT_DIALECTS_NN_BASE_TD
