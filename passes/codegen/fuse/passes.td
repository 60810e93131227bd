include "shardwright/passes/common/pass.td"

def FusePass : PhasePass<"exec-fuse", "Model", "Core", "Fused"> {
  let summary = "Turns core ops into kernels and matrix products";
  let description = [{
    Views become strides. Elementwise ops join the ops that use them, and
    reductions over the same rows share a kernel with what comes before and
    after them. An einsum becomes an `exec.matmul`, which takes in a bias or an
    accumulation that follows it. Kernels that differ only in where their
    arrays start are made once, and their launches give the offsets.

    Nothing is fused across a product, a collective or control flow, unless it
    needs no more memory that way.
  }];
  let options = [
    Option<"minRows", "min-rows", "int64_t", "16",
           "Split a long reduction that has fewer rows">,
    Option<"minAdjacentRows", "min-adjacent-rows", "int64_t", "256",
           "The same, for rows that are adjacent in memory">,
    Option<"bandRows", "band-rows", "int64_t", "32",
           "Sum a matrix's columns in bands of about this many rows; 0 never does">,
    Option<"bandSums", "band-sums", "int64_t", "0",
           "If not 0, choose bands that leave about this many partial sums instead">,
    Option<"arrayAlignment", "array-alignment", "int64_t", "1",
           "Start the arrays of a launch only at multiples of this many bytes">,
    Option<"callCost", "call-cost", "int64_t", "0",
           "Copy up to this many elements to save one call of a batched product">,
    Option<"geluEpilogue", "gelu-epilogue", "bool", "false",
           "Let 16-bit products apply the tanh form of GELU">,
    Option<"tf32", "tf32", "bool", "false",
           "Let products of f32 round their operands to TF32">,
    Option<"scalarsApart", "scalars-apart", "bool", "false",
           "Keep stored scalars out of larger kernels, so that they are updated in place">,
  ];
  let buildsDialects = [
    "::mlir::tensor::TensorDialect", "::shardwright::exec::ExecDialect"
  ];
}
