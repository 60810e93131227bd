#ifndef SHARDWRIGHT_DIALECTS_EXEC_KERNEL_OPS_TD
#define SHARDWRIGHT_DIALECTS_EXEC_KERNEL_OPS_TD

include "mlir/IR/RegionKindInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "shardwright/dialects/exec/dialect.td"

def Exec_Element : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Exec_Array : MemRefRankOf<[Exec_Element], [1]>;

def Exec_KernelOp : Exec_Op<"kernel", [
    IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "Scalar code for every point of a space of rows and columns";
  let description = [{
    The body is straight-line `arith` and `math` code that holds at each point
    of the space `rows x columns`; a point's coordinates are its row dimensions
    followed by its column dimensions. No row sees what another computes. The
    points of one row communicate through `exec.reduce`, `exec.scan` and
    `exec.accumulate`; a kernel that has none of these, and no `exec.sum_rows`,
    has no columns. The body has no loops, vectors or threads: choosing them is
    the target's job, and `KernelStages` tells it how many passes over a row are
    needed.

    ```mlir
    exec.kernel @center rows [512] columns [768]
        (%x: memref<?xf32>, %y: memref<?xf32>) {
      %value = exec.load %x [768, 1] : memref<?xf32>
      %largest = exec.reduce max %value : f32
      %centered = arith.subf %value, %largest : f32
      exec.store %centered, %y [768, 1] : memref<?xf32>
    }
    ```

    Arguments are flat arrays, then `i64` scalars. An array is read or written,
    never both. Two of them are the same memory only where
    `KernelStages::canOverwrite` allows it. An `i1` takes a byte, 0 or 1.

    Arithmetic on `f16` and `bf16` is done in `f32` and rounded. No op may trap,
    whatever its operands, since padding holds arbitrary bits. Every size is
    positive.
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name,
    DenseI64ArrayAttr:$rows,
    DenseI64ArrayAttr:$columns
  );
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name `rows` $rows `columns` $columns attr-dict-with-keyword
    custom<KernelBody>($region)
  }];
  let extraClassDeclaration = [{
    /// The sizes of the row dimensions, then those of the column dimensions.
    ::llvm::SmallVector<int64_t> getShape();
    int64_t getNumRows();
    int64_t getNumColumns();

    ::mlir::Block::BlockArgListType getArrays();
    ::mlir::Block::BlockArgListType getScalars();
    static bool isWritten(::mlir::BlockArgument array);
  }];
  let hasRegionVerifier = 1;
}

class Exec_BodyOp<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, traits # [HasParent<"KernelOp">]>;

def Exec_IndexOp : Exec_BodyOp<"index", [Pure]> {
  let summary = "A linear function of the point";
  let description = [{
    `offset` plus the sum of the point's coordinates times `strides`.

    ```mlir
    %flat = exec.index [768, 1] offset 4
    ```
  }];
  let arguments = (ins
    DenseI64ArrayAttr:$strides,
    DefaultValuedAttr<I64Attr, "0">:$offset
  );
  let results = (outs I64:$result);
  let assemblyFormat = "$strides (`offset` $offset^)? attr-dict";
  let hasVerifier = 1;
}

// An op that touches `array[offset + strides . point + displacement]`, unless
// `mask` is false.
class Exec_AccessOp<string mnemonic, string element, list<Trait> traits = []>
    : Exec_BodyOp<mnemonic, traits # [
        AttrSizedOperandSegments,
        TypesMatchWith<"the element has the array's element type",
            "array", element,
            "::llvm::cast<::mlir::ShapedType>($_self).getElementType()">]> {
  dag address = (ins
    DenseI64ArrayAttr:$strides,
    DefaultValuedAttr<I64Attr, "0">:$offset,
    Optional<I64>:$displacement,
    Optional<I1>:$mask
  );
  string addressFormat = [{
    $array $strides (`offset` $offset^)? (`plus` $displacement^)?
    (`if` $mask^)? attr-dict `:` type($array)
  }];
  let hasVerifier = 1;
}

def Exec_LoadOp : Exec_AccessOp<"load", "result"> {
  let summary = "Reads an element";
  let description = [{
    Reads the element at `offset`, plus the point's coordinates times `strides`,
    plus `displacement`. Where `mask` is false, it touches no memory and gives
    zero.

    ```mlir
    %id = exec.load %ids [1, 0] : memref<?xi64>
    %start = arith.muli %id, %c768 : i64
    %value = exec.load %table [0, 1] plus %start if %valid : memref<?xf32>
    ```
  }];
  let arguments = !con((ins Arg<Exec_Array, "", [MemRead]>:$array), address);
  let results = (outs Exec_Element:$result);
  let assemblyFormat = addressFormat;
}

class Exec_WriteOp<string mnemonic, list<OpVariableDecorator> effects>
    : Exec_AccessOp<mnemonic, "value"> {
  let arguments = !con(
      (ins Exec_Element:$value, Arg<Exec_Array, "", effects>:$array), address);
  let assemblyFormat = "$value `,`" # addressFormat;
}

def Exec_StoreOp : Exec_WriteOp<"store", [MemWrite]> {
  let summary = "Writes an element";
  let description = [{
    Addressed like `exec.load`. Different rows write different elements. A store
    whose column strides are zero writes one value for the whole row.

    ```mlir
    exec.store %mean, %means [1, 0] : memref<?xf32>
    ```
  }];
}

def Exec_AccumulateOp : Exec_WriteOp<"accumulate", [MemRead, MemWrite]> {
  let summary = "Combines a value into an element, in the order of the columns";
  let description = [{
    A scatter-add, addressed like `exec.load`, or with another `combiner` a
    scatter of maxima or minima. Different rows touch different elements. The
    columns of a row may collide, and add in their order, so the result is
    deterministic. It is its kernel's only write, and the kernel has no reduction
    or scan.

    ```mlir
    exec.accumulate %grad, %table [1, 0] plus %start if %valid : memref<?xf32>
    ```
  }];
  let arguments = !con(
      (ins Exec_Element:$value, Arg<Exec_Array, "", [MemRead, MemWrite]>:$array),
      address,
      (ins DefaultValuedAttr<Exec_Combiner, "Combiner::Sum">:$combiner));
  let assemblyFormat = "($combiner^)? $value `,`" # addressFormat;
  let useCustomPropertiesEncoding = 1;
}

def Exec_SumRowsOp : Exec_WriteOp<"sum_rows", [MemRead, MemWrite]> {
  let summary = "Writes each column's sum over a band of rows";
  let description = [{
    Addressed like `exec.store`, but the last row dimensions have zero strides.
    The rows that differ only in those are a *band*, and their values are summed
    in order. What the array held before does not count. So a kernel that goes
    along rows can also sum down the columns, without reading its inputs again.

    ```mlir
    // rows [16, 32] columns [768]: 16 bands, each of 32 rows.
    exec.sum_rows %grad, %sums [768, 0, 1] : memref<?xf32>
    ```

    The value is `f32`. Every other dimension has a stride, there is no
    displacement or mask, and the kernel has columns and no scan.
  }];
  let extraClassDeclaration = [{
    /// The first dimension of a band.
    unsigned getBandStart();
  }];
}

class Exec_CombineOp<string mnemonic>
    : Exec_BodyOp<mnemonic, [Pure, SameOperandsAndResultType]> {
  let arguments = (ins
    Exec_Combiner:$combiner,
    AnyTypeOf<[F32, F64, I32, I64]>:$value
  );
  let results = (outs AnyTypeOf<[F32, F64, I32, I64]>:$result);
  let assemblyFormat = "$combiner $value attr-dict `:` type($result)";
}

def Exec_ReduceOp : Exec_CombineOp<"reduce"> {
  let summary = "Combines a value over the columns of the row";
  let description = [{
    Every point of the row gets the same result. The target chooses the order,
    and keeps it from run to run. Integers are signed; `max` and `min` of floats
    propagate NaN.

    ```mlir
    %total = exec.reduce sum %value : f32
    ```
  }];
}

def Exec_ScanOp : Exec_CombineOp<"scan"> {
  let summary = "Combines a value over the columns up to this one";
  let description = [{
    An inclusive scan in row-major order of the columns. A kernel that scans
    does not reduce.

    ```mlir
    %running = exec.scan sum %value : f32
    ```
  }];
  let hasVerifier = 1;
}

def Exec_LimitOp : Exec_BodyOp<"limit", [MemoryEffects<[MemWrite]>]> {
  let summary = "Lets the target skip the rows from `count * times` on";
  let description = [{
    Rows are numbered in row-major order. A target may run any of the later ones
    or leave it out. `count` is a load of one element, the same at all points.
    The kernel has no other limit, and neither checks nor adds into an array.

    ```mlir
    %count = exec.load %counts [0, 0] offset 7 : memref<?xi32>
    exec.limit %count times 768
    ```
  }];
  let arguments = (ins I32:$count, ConfinedAttr<I64Attr, [IntPositive]>:$times);
  let assemblyFormat = "$count `times` $times attr-dict";
  let extraClassDeclaration = [{
    LoadOp getLoad();
  }];
  let hasVerifier = 1;
}

def Exec_CheckOp : Exec_BodyOp<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the step unless a condition holds";
  let description = [{
    The kernel runs to its end all the same.

    ```mlir
    exec.check %inRange, "a label is out of range"
    ```
  }];
  let arguments = (ins I1:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
}

#endif
