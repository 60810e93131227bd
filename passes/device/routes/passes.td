include "shardwright/passes/common/pass.td"

def RoutePass : PhasePass<"nn-route", "Partitioned", "Partitioned"> {
  let summary = "Sends tokens to their experts, and multiplies them in groups";
  let description = [{
    Each `nn.routed_einsum` becomes a grouped product, on rows that are sorted
    by expert and lie on the expert's device. Where an axis splits both the
    tokens and the experts, the rows get there and back by ragged all-to-alls,
    or by a gather and a reduce-scatter if those send no more.

    A result that has a row for each slot stays with the experts, and the ops
    that treat its rows one by one are computed there too. So a layer's tokens
    travel once in each direction, whatever lies between its products.
  }];
  let buildsDialects = ["::shardwright::nn::NNDialect"];
}
