#ifndef SHARDWRIGHT_DIALECTS_EXEC_PROGRAM_OPS_TD
#define SHARDWRIGHT_DIALECTS_EXEC_PROGRAM_OPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "shardwright/dialects/exec/dialect.td"
include "shardwright/dialects/spmd/attrs.td"

defvar Exec_Tensor = AnyStaticShapeTensor;
defvar Exec_Buffer = AnyStaticShapeMemRef;
def Exec_Data : AnyTypeOf<[Exec_Tensor, Exec_Buffer]>;

// An op that writes destinations. On tensors it has a result for each: the
// destination's new contents. On buffers it has none.
class Exec_StepOp<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, traits # [DestinationStyleOpInterface]> {
  let results = (outs Variadic<Exec_Tensor>:$results);
  string resultFormat = "(`->` type($results)^)?";
  let hasVerifier = 1;
}

def Exec_LaunchOp : Exec_StepOp<"launch", [
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    The operands, in order, are the kernel's arguments: the arrays that it
    reads, those that it writes, and its scalars. Elements that the kernel does
    not write keep their value. A scalar is a constant, a `spmd.axis_index` or
    the counter of a loop.

    Adjacent launches with the same number in `exec.pack` run at once, as one
    launch of the bundle. None of them uses another's results.

    ```mlir
    %y = exec.launch @center ins(%x : tensor<512x768xf32>)
        outs(%empty : tensor<512x768xf32>) -> tensor<512x768xf32>
    ```
  }];
  let arguments = (ins
    FlatSymbolRefAttr:$kernel,
    Variadic<Exec_Data>:$inputs,
    Variadic<Exec_Data>:$outputs,
    Variadic<Index>:$scalars
  );
  let assemblyFormat = [{
    $kernel (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    (`scalars` `(` $scalars^ `)`)? attr-dict
  }] # resultFormat;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
  }];
  let hasVerifier = 0;
}

def Exec_BuiltinOp : Exec_StepOp<"builtin", [AttrSizedOperandSegments]> {
  let summary = "Runs a kernel that the target writes itself";
  let description = [{
    The target specializes its kernel of this `kind` by `views` and `given`. The
    kernel has a pointer for each view, and then the `scalars`. A view is a
    strided tensor within the input or output that `operand` numbers, from its
    entry in `offsets` on. It is `aligned` if its rows start at multiples of 16
    bytes.

    ```mlir
    %y = exec.builtin "softmax" ins(%x : tensor<4x16xf32>) outs(%empty : tensor<4x8xf32>)
        views [{name = "x", operand = 0, type = tensor<4x8xf32>, strides = array<i64: 16, 1>},
               {name = "y", operand = 1, type = tensor<4x8xf32>, strides = array<i64: 8, 1>} ]
        at(%c8, %c0) given {} -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins
    StrAttr:$kind,
    Variadic<Exec_Data>:$inputs,
    Variadic<Exec_Data>:$outputs,
    DictArrayAttr:$view_list,
    Variadic<Index>:$offsets,
    Variadic<Index>:$scalars,
    DictionaryAttr:$given
  );
  let assemblyFormat = [{
    $kind (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    `views` $view_list `at` `` `(` $offsets `)` (`scalars` `(` $scalars^ `)`)?
    `given` $given attr-dict
  }] # resultFormat;
  let extraClassDeclaration = [{
    ::llvm::SmallVector<View> getViews();
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
  }];
}

def Exec_MatmulOp : Exec_StepOp<"matmul", [AttrSizedOperandSegments]> {
  let summary = "A batch of matrix products";
  let description = [{
    `sizes` is `[batch0, batch1, m, n, k]`. Each matrix is given by the offset
    of its first element and its strides `[batch0, batch1, row, column]`; one
    of the last two is 1. The output is `lhs * rhs`, plus the `n` adjacent
    elements of `bias` on each row, plus its old contents if `accumulate`.

    ```mlir
    %y = exec.matmul [1, 1, 4, 16, 8] %x[%c0] [0, 0, 8, 1], %w[%c0] [0, 0, 1, 8]
        into %empty[%c0] [0, 0, 16, 1]
        : tensor<4x8xf32>, tensor<16x8xf32> into tensor<4x16xf32>
        -> tensor<4x16xf32>
    ```

    Offsets are linear in the device's coordinates and the loops' counters.

    With `gelu`, the output is the tanh form of GELU of that sum. The sum itself
    is then written `gelu_input` elements after it, if that is given. With
    `tf32`, operands of f32 may be rounded to 10 bits of mantissa.
  }];
  let arguments = (ins
    DenseI64ArrayAttr:$sizes,
    Exec_Data:$lhs, Index:$lhs_offset, DenseI64ArrayAttr:$lhs_strides,
    Exec_Data:$rhs, Index:$rhs_offset, DenseI64ArrayAttr:$rhs_strides,
    Optional<Exec_Data>:$bias, Optional<Index>:$bias_offset,
    Exec_Data:$output, Index:$output_offset, DenseI64ArrayAttr:$output_strides,
    UnitAttr:$accumulate,
    UnitAttr:$gelu,
    OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$gelu_input,
    UnitAttr:$tf32
  );
  let assemblyFormat = [{
    $sizes $lhs `[` $lhs_offset `]` $lhs_strides `,`
    $rhs `[` $rhs_offset `]` $rhs_strides
    (`bias` $bias^ `[` $bias_offset `]`)? (`accumulate` $accumulate^)?
    `into` $output `[` $output_offset `]` $output_strides attr-dict
    `:` type($lhs) `,` type($rhs) (`,` type($bias)^)? `into` type($output)
  }] # resultFormat;
  let useCustomPropertiesEncoding = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputMutable();
    }
  }];
}

def Exec_CallOp : Exec_StepOp<"call", [AttrSizedOperandSegments]> {
  let summary = "Calls the kernel that a custom op's author wrote";
  let description = [{
    `shapes` has the whole shape of each input and output. `splits` says which
    shards they are: for each of `positions` it has a tensor's number, one of
    its dimensions, and the size of an axis that splits it, major axes first.
    `given` are the op's attributes.

    ```mlir
    %y = exec.call "my.square" "square" in "/opt/my/libsquare.so"
        ins(%x : tensor<3xf32>) outs(%empty : tensor<3xf32>)
        shapes [array<i64: 5>, array<i64: 5>] splits [0, 0, 2, 1, 0, 2]
        at(%i, %i) given {} -> tensor<3xf32>
    ```
  }];
  let arguments = (ins
    StrAttr:$op_name, StrAttr:$symbol, StrAttr:$library,
    Variadic<Exec_Data>:$inputs,
    Variadic<Exec_Data>:$outputs,
    TypedArrayAttrBase<DenseI64ArrayAttr, "shapes">:$shapes,
    DenseI64ArrayAttr:$splits,
    Variadic<Index>:$positions,
    DictionaryAttr:$given
  );
  let assemblyFormat = [{
    $op_name $symbol `in` $library
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    `shapes` $shapes `splits` $splits (`at` `(` $positions^ `)`)?
    `given` $given attr-dict
  }] # resultFormat;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
  }];
}

def Exec_CollectiveOp : Exec_StepOp<"collective"> {
  let summary = "One call of the communicator";
  let description = [{
    The `spmd` op of the same name, on the leading dimension; `to` is a
    permute's second list. Only an all-reduce may work in place. With an
    `event`, later ops may run beside it, and leave both buffers alone until the
    `exec.wait` for that event in the same block.

    A shift or a permute of pairs is a permute with `exec.sources`: for each
    position, the one from which it receives, or -1 if it gets zeros.

    ```mlir
    exec.collective all_reduce sum {"data"} on @mesh event 0 %g into %g
        : memref<768xf32> into memref<768xf32>
    ```
  }];
  let arguments = (ins
    Exec_CollectiveKind:$kind,
    OptionalAttr<Exec_Combiner>:$combiner,
    Spmd_AxisListAttr:$axes,
    OptionalAttr<Spmd_AxisListAttr>:$to,
    FlatSymbolRefAttr:$mesh,
    OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$event,
    Exec_Data:$input,
    Exec_Data:$output
  );
  let assemblyFormat = [{
    $kind ($combiner^)? $axes (`to` $to^)? `on` $mesh (`event` $event^)?
    $input `into` $output attr-dict `:` type($input) `into` type($output)
  }] # resultFormat;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputMutable();
    }
  }];
}

def Exec_RaggedAllToAllOp : Exec_StepOp<"ragged_all_to_all"> {
  let summary = "Exchanges runs of rows, whose lengths the host reads";
  let description = [{
    The `spmd` op of the same name, on rows of `width` elements. With `known`, an
    earlier such op has had the same two tensors of counts, in either order, so
    the host need not wait for them again. `exec.event` is as a collective's
    `event`.

    ```mlir
    %y = exec.ragged_all_to_all {"x"} on @mesh width 4 %x sent %out received %in
        into %empty : tensor<8x4xf32>, tensor<2x3xi32>, tensor<2x3xi32>
        into tensor<16x4xf32> -> tensor<16x4xf32>
    ```
  }];
  let arguments = (ins
    Spmd_AxisListAttr:$axes,
    FlatSymbolRefAttr:$mesh,
    ConfinedAttr<I64Attr, [IntPositive]>:$width,
    UnitAttr:$back,
    UnitAttr:$known,
    Exec_Data:$input,
    Exec_Data:$sent,
    Exec_Data:$received,
    Exec_Data:$output
  );
  let assemblyFormat = [{
    $axes `on` $mesh `width` $width $input `sent` $sent `received` $received
    (`back` $back^)? (`known` $known^)? `into` $output attr-dict
    `:` type($input) `,` type($sent) `,` type($received) `into` type($output)
  }] # resultFormat;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputMutable();
    }
  }];
}

def Exec_TransferOp : Exec_StepOp<"transfer", [AttrSizedOperandSegments]> {
  let summary = "Sends to another stage, and receives from it";
  let description = [{
    All messages start at once, and the op ends when they have all met their
    other ends. Each device talks to the one that differs from it only in its
    stage. `sources` may give each message's place in the model, sends first.

    ```mlir
    %dy = exec.transfer with 1 send(%y : tensor<4x8xf32>)
        recv(%empty : tensor<4x8xf32>) -> tensor<4x8xf32>
    ```

    A loop with `exec.lead` has three of these in its body, which may be empty:
    before the forward pass, between that and the backward pass, and after both.
    The first only receives, and the last only sends. With `exec.lag`, the ops
    after the last are a third pass, which runs that many microbatches later.
  }];
  let arguments = (ins
    I64Attr:$peer,
    Variadic<Exec_Data>:$inputs,
    Variadic<Exec_Data>:$outputs,
    OptionalAttr<TypedArrayAttrBase<LocationAttr, "locations">>:$sources
  );
  let assemblyFormat = [{
    `with` $peer (`send` `(` $inputs^ `:` type($inputs) `)`)?
    (`recv` `(` $outputs^ `:` type($outputs) `)`)? attr-dict
  }] # resultFormat;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    /// Of the message in that operand.
    ::mlir::Location getSource(unsigned operand);
  }];
}

def Exec_WaitOp : Exec_Op<"wait"> {
  let summary = "Waits for the collective that last named an event";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$event);
  let assemblyFormat = "$event attr-dict";
}

def Exec_ConstantOp : Exec_Op<"constant", [Pure]> {
  let summary = "Read-only data of the bundle";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Exec_Data:$result);
  let assemblyFormat = "$value attr-dict `as` type($result)";
  let hasVerifier = 1;
}

def Exec_ReshapeOp : Exec_Op<"reshape", [
    Pure, AllElementTypesMatch<["input", "result"]>,
    AllElementCountsMatch<["input", "result"]>]> {
  let summary = "The same memory under another shape";
  let arguments = (ins Exec_Tensor:$input);
  let results = (outs Exec_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Exec_ConditionOp : Exec_Op<"condition"> {
  let summary = "Reads the condition of the `scf.if` that follows";
  let arguments = (ins Exec_Data:$input);
  let results = (outs I1:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Exec_TemporaryOp : Exec_Op<"temporary", [Pure]> {
  let summary = "A buffer at a byte offset of the arena";
  let description = [{
    Temporaries that are never alive together share bytes. The function's
    `exec.arena_bytes` is the arena's size.

    ```mlir
    %t = exec.temporary at 4096 : memref<512x768xf32>
    ```

    With `slots` it is a ring of that many buffers, each aligned like the arena,
    of which microbatch i of a pipelined loop uses number i modulo `slots`.
  }];
  let arguments = (ins
    ConfinedAttr<I64Attr, [IntNonNegative]>:$offset,
    DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$slots
  );
  let results = (outs Exec_Buffer:$result);
  let assemblyFormat = "`at` $offset attr-dict `:` type($result)";
}

def Exec_ResultOp : Exec_Op<"result", [Pure]> {
  let summary = "The buffer of one of the function's results";
  let description = [{
    A result that updates an argument has none: it is that argument's buffer.

    ```mlir
    %logits = exec.result 0 : memref<4x128x50257xf32>
    ```
  }];
  let arguments = (ins I64Attr:$index);
  let results = (outs Exec_Buffer:$result);
  let assemblyFormat = "$index attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Exec_CopyOp : Exec_Op<"copy", [
    AllElementTypesMatch<["source", "target"]>,
    AllElementCountsMatch<["source", "target"]>]> {
  let summary = "Copies a buffer to another";
  let arguments = (ins Exec_Buffer:$source, Exec_Buffer:$target);
  let assemblyFormat =
      "$source `into` $target attr-dict `:` type($source) `into` type($target)";
}

def Exec_GuardOp : Exec_Op<"guard"> {
  let summary = "Ends the call on every device if a check has failed on any";
  let description = [{
    It stands between the last check and the first write of an argument, so a
    failed call leaves the state as it was.
  }];
  let assemblyFormat = "attr-dict";
}

#endif
