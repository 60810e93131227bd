include "shardwright/passes/common/pass.td"

def LocalShapesPass
    : PhasePass<"spmd-local-shapes", "Model", "Sharded", "Partitioned"> {
  let summary = "Turns each function into the one that a device runs";
  let description = [{
    Every tensor type becomes that of its shard. An op keeps its attributes,
    except those that its rule binds to a factor's size. A positional op gets a
    `spmd.position`, and padding that would enter a reduction is filled with the
    identity first. A split window gets a `spmd.halo`, and a split scan a
    `spmd.carry`. Arguments and results keep their shardings and gain their
    global shapes.

    The shardings must agree with the rules, as `--spmd-insert-reshards` leaves
    them. The pass checks that, and refuses what it cannot prove right.
  }];
}
