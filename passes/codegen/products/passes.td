include "shardwright/passes/common/pass.td"

def AccumulateProductsPass : PhasePass<"nn-accumulate-products", "Model", "Core"> {
  let summary = "Lets a 16-bit product add to a loop's f32 sum as it writes";
  let description = [{
    An einsum that is only widened, and then added to a value that a loop
    carries, gets the result type f32. A weight's gradient over the tiles of the
    loss or over microbatches is then never stored, nor rounded, in parts. So is that
    of experts' weights, an `nn.grouped_outer`, even if views follow it.
  }];
}

def PadProductsPass : PhasePass<"nn-pad-products", "Model", "Core"> {
  let summary = "Pads odd rows of large products with zeros";
  let description = [{
    Tensor cores are fastest if a matrix's rows, and not only their stride, are a
    multiple of `alignment` bytes. Where the last dimension of an operand or the
    result is not, as with a vocabulary of 50,257, zeros are appended to the
    operands, and the result is sliced. A sum that a loop carries stays padded
    until the loop ends, and an operand from outside a loop is padded outside it.

    Batched products are left alone, and so are those that have too little
    arithmetic to repay a copy.
  }];
  let options = [
    Option<"alignment", "alignment", "int64_t", "16", "In bytes">,
  ];
  let buildsDialects = ["::shardwright::nn::NNDialect"];
}
