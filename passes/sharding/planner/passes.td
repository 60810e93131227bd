include "shardwright/passes/common/pass.td"

def SearchPass : PhasePass<"spmd-search", "Model", "Sharded"> {
  let summary = "Finds a mesh, and annotations for the arguments";
  let description = [{
    Annotates a few arguments of `main`, or else of the first public function,
    so that a call is forecast to take least time on the hardware, within its
    memory. It knows ops by their rules alone, and keeps the annotations that
    there are. With `devices` it also finds the mesh.
  }];
  let options = [
    Option<"devices", "devices", "int64_t", "0",
           "The number of devices, for a module whose mesh has no axes">,
    Option<"hardware", "hardware", "std::string", "\"h100\"",
           "The devices' kind: a100, h100 or h200">,
    Option<"memory", "memory", "int64_t", "0",
           "The bytes that each device may use, if not all that it has">,
    Option<"unlessAnnotated", "unless-annotated", "bool", "false",
           "Leave a module alone that has any annotation">,
  ];
}
