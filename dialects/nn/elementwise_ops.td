#ifndef SHARDWRIGHT_DIALECTS_NN_ELEMENTWISE_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_ELEMENTWISE_OPS_TD

include "shardwright/dialects/nn/base.td"
include "shardwright/dialects/nn/interfaces.td"

class NN_ElementwiseOp<string mnemonic, string syntax, list<Trait> traits = []>
    : NN_Op<mnemonic, syntax, traits # [
        Pure, DeclareOpInterfaceMethods<NN_ElementwiseOpInterface>]> {
  let hasVerifier = 0;
}

class NN_UnaryOp<string mnemonic, Type tensor, string brief>
    : NN_ElementwiseOp<mnemonic, "$input",
                       [SameOperandsAndResultElementType]> {
  let summary = brief;
  let arguments = (ins tensor:$input);
  let results = (outs tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input), [{
    build($_builder, $_state, input.getType(), ::mlir::ValueRange(input));
  }]>];
}

class NN_BinaryOp<string mnemonic, Type tensor, string brief,
                  list<Trait> traits = []>
    : NN_ElementwiseOp<mnemonic, "$lhs `,` $rhs",
                       traits # [SameOperandsAndResultElementType]> {
  let summary = brief;
  let arguments = (ins tensor:$lhs, tensor:$rhs);
  let results = (outs tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs), [{
    build($_builder, $_state, getBroadcastType({lhs, rhs}), lhs, rhs);
  }]>];
}

let hasFolder = 1 in {
def NN_AddOp : NN_BinaryOp<"add", NN_NumberTensor, "Sum">;
def NN_SubOp : NN_BinaryOp<"sub", NN_NumberTensor, "Difference">;
def NN_MulOp : NN_BinaryOp<"mul", NN_NumberTensor, "Product">;
def NN_DivOp : NN_BinaryOp<"div", NN_NumberTensor,
    "Quotient; integers round toward zero, and a zero divisor counts as 1">;
def NN_AndOp : NN_BinaryOp<"and", NN_BitsTensor, "Logical or bitwise and">;
def NN_OrOp : NN_BinaryOp<"or", NN_BitsTensor, "Logical or bitwise or">;
}
def NN_XorOp : NN_BinaryOp<"xor", NN_BitsTensor, "Logical or bitwise xor">;
def NN_FloorDivOp : NN_BinaryOp<"floor_div", NN_NumberTensor,
    "Quotient rounded down, as Python's `//`">;
def NN_RemOp : NN_BinaryOp<"rem", NN_NumberTensor,
    "Remainder with the divisor's sign, as Python's `%`">;
def NN_PowOp : NN_BinaryOp<"pow", NN_FloatTensor, "`lhs` to the power `rhs`">;
def NN_MaximumOp : NN_BinaryOp<"maximum", NN_NumberTensor,
    "The larger operand; NaN if either is">;
def NN_MinimumOp : NN_BinaryOp<"minimum", NN_NumberTensor,
    "The smaller operand; NaN if either is">;

def NN_NegOp : NN_UnaryOp<"neg", NN_NumberTensor, "Negation">;
def NN_AbsOp : NN_UnaryOp<"abs", NN_NumberTensor, "Absolute value">;
def NN_NotOp : NN_UnaryOp<"not", NN_BitsTensor, "Logical or bitwise not">;
def NN_FloorOp : NN_UnaryOp<"floor", NN_FloatTensor, "Rounds down">;
def NN_ExpOp : NN_UnaryOp<"exp", NN_FloatTensor, "Exponential">;
def NN_LogOp : NN_UnaryOp<"log", NN_FloatTensor, "Natural logarithm">;
def NN_SqrtOp : NN_UnaryOp<"sqrt", NN_FloatTensor, "Square root">;
def NN_RsqrtOp : NN_UnaryOp<"rsqrt", NN_FloatTensor, "`1 / sqrt(x)`">;
def NN_SinOp : NN_UnaryOp<"sin", NN_FloatTensor, "Sine">;
def NN_CosOp : NN_UnaryOp<"cos", NN_FloatTensor, "Cosine">;
def NN_TanhOp : NN_UnaryOp<"tanh", NN_FloatTensor, "Hyperbolic tangent">;
def NN_ErfOp : NN_UnaryOp<"erf", NN_FloatTensor, "Error function">;
def NN_SigmoidOp : NN_UnaryOp<"sigmoid", NN_FloatTensor, "`1 / (1 + exp(-x))`">;
def NN_ReluOp : NN_UnaryOp<"relu", NN_NumberTensor, "`maximum(x, 0)`">;
def NN_SiluOp : NN_UnaryOp<"silu", NN_FloatTensor, "`x * sigmoid(x)`">;
def NN_DetachOp : NN_UnaryOp<"detach", NN_Tensor,
    "The operand itself, through which no gradient flows">;

def NN_GeluOp : NN_UnaryOp<"gelu", NN_FloatTensor, "Gaussian error linear unit"> {
  let description = [{
    `x * (1 + erf(x / sqrt(2))) / 2`, or its tanh form if `approximate`.

    ```mlir
    %y = nn.gelu %x {approximate} : (tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins NN_FloatTensor:$input, UnitAttr:$approximate);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "bool":$approximate), [{
    build($_builder, $_state, input.getType(), input, approximate);
  }]>];
}

def NN_GeluGradOp : NN_ElementwiseOp<"gelu_grad", "$grad `,` $input",
                                     [SameOperandsAndResultElementType]> {
  let summary = "`grad` times the derivative of `nn.gelu` at `input`";
  let arguments = (ins NN_FloatTensor:$grad, NN_FloatTensor:$input,
                       UnitAttr:$approximate);
  let results = (outs NN_FloatTensor:$result);
}

def NN_CompareOp : NN_ElementwiseOp<"compare", "$predicate $lhs `,` $rhs",
                                    [SameOperandsElementType]> {
  let summary = "Comparison; only `ne` holds for a NaN";
  let description = [{
    ```mlir
    %less = nn.compare lt %a, %b : (tensor<8xi64>, tensor<i64>) -> tensor<8xi1>
    ```
  }];
  let arguments = (ins NN_Comparison:$predicate, NN_Tensor:$lhs, NN_Tensor:$rhs);
  let results = (outs NN_BoolTensor:$result);
  let builders = [OpBuilder<(ins "Comparison":$predicate, "::mlir::Value":$lhs,
                                 "::mlir::Value":$rhs), [{
    build($_builder, $_state,
          getBroadcastType({lhs, rhs}).clone($_builder.getI1Type()), predicate,
          lhs, rhs);
  }]>];
}

def NN_SelectOp : NN_ElementwiseOp<"select",
    "$condition `,` $on_true `,` $on_false",
    [AllElementTypesMatch<["on_true", "on_false", "result"]>]> {
  let summary = "`on_true` where `condition` holds, otherwise `on_false`";
  let arguments = (ins NN_BoolTensor:$condition, NN_Tensor:$on_true,
                       NN_Tensor:$on_false);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$condition,
                                 "::mlir::Value":$onTrue,
                                 "::mlir::Value":$onFalse), [{
    build($_builder, $_state, getBroadcastType({onTrue, onFalse, condition}),
          condition, onTrue, onFalse);
  }]>];
  let hasFolder = 1;
}

def NN_CastOp : NN_ElementwiseOp<"cast", "$input"> {
  let summary = "Converts to another element type";
  let description = [{
    Floats round to nearest, and toward zero on their way to an integer; a
    boolean is `x != 0`.

    With `keeps_partial` a partial sum may pass through the cast and be reduced
    in the new type. That is how the type of a gradient reduction is chosen.
  }];
  let arguments = (ins NN_Tensor:$input, UnitAttr:$keeps_partial);
  let results = (outs NN_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::mlir::Type":$elementType,
                                 CArg<"bool", "false">:$keepsPartial), [{
    build($_builder, $_state, getTensorType(input).clone(elementType), input,
          keepsPartial);
  }]>];
  let hasFolder = 1;
}

def NN_RandomBitsOp : NN_ElementwiseOp<"random_bits",
    "$key `,` $index `stream` $stream"> {
  let summary = "32 random bits for each index";
  let description = [{
    Word `index % 4` of Philox4x32-10 with the key `(low(key), high(key))` and
    the counter `(low(index / 4), high(index / 4), stream, 0)`. Four neighbours
    thus share one evaluation.
  }];
  let arguments = (ins 0DTensorOf<[I64]>:$key,
                       StaticShapeTensorOf<[I64]>:$index, NN_IntAttr:$stream);
  let results = (outs StaticShapeTensorOf<[I32]>:$result);
}

#endif // SHARDWRIGHT_DIALECTS_NN_ELEMENTWISE_OPS_TD
