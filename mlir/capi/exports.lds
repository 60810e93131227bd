{
  global: shardwrightCompiler*;
  local: *;
};
