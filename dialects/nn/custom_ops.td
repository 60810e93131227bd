#ifndef SHARDWRIGHT_DIALECTS_NN_CUSTOM_OPS_TD
#define SHARDWRIGHT_DIALECTS_NN_CUSTOM_OPS_TD

include "shardwright/dialects/nn/base.td"

def NN_CustomOp : Op<NN_Dialect, "custom", [
    IsolatedFromAbove, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "An op of a user's own, with its rule and its meaning";
  let description = [{
    The op is sharded by `op_rule` alone. Each device then runs the body on its
    shards, or the author's kernel if the target has one. The body is written
    for whole tensors, also in a partitioned function.

    `op_kernels` and `op_gradients` map a target to a library and a symbol. Any
    other attribute is the op's own, and a kernel is given those that are
    numbers. An op with a kernel may have no body.

    ```mlir
    %y = nn.custom "my.square"(%x) rule "x(...) -> y(...)"
        kernels {cpu = ["/opt/my/libsquare.so", "square"]}
        : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%a: tensor<4xf32>):
      %0 = nn.mul %a, %a : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      nn.yield %0 : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins StrAttr:$op_name, Variadic<NN_Tensor>:$inputs,
                       StrAttr:$op_rule,
                       OptionalAttr<DictionaryAttr>:$op_kernels,
                       OptionalAttr<DictionaryAttr>:$op_gradients);
  let results = (outs Variadic<NN_Tensor>:$results);
  let regions = (region MaxSizedRegion<1>:$reference);
  let assemblyFormat = [{
    $op_name `` `(` $inputs `)` `rule` $op_rule (`kernels` $op_kernels^)?
    (`gradients` $op_gradients^)? attr-dict-with-keyword
    `:` functional-type($inputs, $results) ($reference^)?
  }];
  let extraClassDeclaration = [{
    /// Copies the body to the builder's place, on the op's operands and with its
    /// location, which tells its layer. Returns what the body yields, if any.
    ::llvm::SmallVector<::mlir::Value> cloneBody(::mlir::OpBuilder &builder);
  }];
  let hasVerifier = 1;
}

def NN_WithGradientOp : Op<NN_Dialect, "with_gradient", [
    AttrSizedOperandSegments, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Gives values a gradient that their author wrote";
  let description = [{
    The results are `values`, but their gradients do not flow to those. The body
    takes them, with zeros for a result that has none, and yields the gradient of
    each of `inputs`. It may use any earlier value, and need not be linear.

    `--nn-differentiate` copies the body into the backward pass, where it is
    sharded like any other code, and `--nn-prepare` drops it from a program
    without gradients. This rounds `%x`, and passes the gradient straight through:

    ```mlir
    %r = nn.floor %x : (tensor<4xf32>) -> tensor<4xf32>
    %y = nn.with_gradient (%r) of (%x)
        : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%grad: tensor<4xf32>):
      nn.yield %grad : tensor<4xf32>
    }
    ```

    A gradient has the shape of its value. If its float type differs, it is cast.
  }];
  let arguments = (ins Variadic<NN_FloatTensor>:$values,
                       Variadic<NN_FloatTensor>:$inputs);
  let results = (outs Variadic<NN_FloatTensor>:$results);
  let regions = (region SizedRegion<1>:$backward);
  let assemblyFormat = [{
    ` ` `(` $values `)` `of` ` ` `(` $inputs `)` attr-dict-with-keyword
    `:` functional-type(operands, results) $backward
  }];
  let hasVerifier = 1;
}

def NN_YieldOp : Op<NN_Dialect, "yield", [
    Pure, Terminator, ParentOneOf<["CustomOp", "WithGradientOp"]>]> {
  let summary = "Ends the body of a custom op or of a gradient";
  let arguments = (ins Variadic<NN_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def NN_KernelCallOp : Op<NN_Dialect, "kernel_call", [
    AttrSizedOperandSegments, Pure]> {
  let summary = "Values that an author's kernel can compute from the inputs";
  let description = [{
    What is left of a `nn.custom` with kernels once its body is inlined, or of an
    op that is kept whole. A kernel with no library is the target's own. The
    results are the `references`, which is how the interpreter and a target
    without a kernel get them. A target with a kernel calls it instead.

    ```mlir
    %y = nn.kernel_call "my.square"(%x) like (%0)
        kernels {cpu = ["/opt/my/libsquare.so", "square"]} given {}
        : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$op_name, Variadic<NN_Tensor>:$inputs,
                       Variadic<NN_Tensor>:$references,
                       DictionaryAttr:$kernels, DictionaryAttr:$given);
  let results = (outs Variadic<NN_Tensor>:$results);
  let assemblyFormat = [{
    $op_name `` `(` $inputs `)` (`like` `(` $references^ `)`)?
    `kernels` $kernels `given` $given attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// Whether its one kernel is in no library, since the target writes it.
    bool isBuiltin() {
      return getKernels().size() == 1 &&
             ::llvm::cast<::mlir::StringAttr>(::llvm::cast<::mlir::ArrayAttr>(
                 getKernels().begin()->getValue())[0]).empty();
    }
  }];
  let hasVerifier = 1;
}

#endif // SHARDWRIGHT_DIALECTS_NN_CUSTOM_OPS_TD
