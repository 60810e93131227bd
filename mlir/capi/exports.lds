{
  global:
    swCompiler*;
    /* The statics of mlir::detail::TypeIDResolver, and their guards. MLIR falls
       back on a trait's name, which Clang and GCC spell differently, so this
       library and libMLIR agree on a trait only if they share these. */
    _ZZN4mlir6detail14TypeIDResolver*;
    _ZGVZN4mlir6detail14TypeIDResolver*;
  local: *;
};
