{
  global: sw*;
  local: *;
};
