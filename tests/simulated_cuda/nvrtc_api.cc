// NVRTC. Its output keeps the source, which the simulated driver compiles.

#include "shardwright/tests/simulated_cuda/module.h"

#include <nvrtc.h>

#include <cstring>

using namespace shardwright::simulator;

struct _nvrtcProgram {
  std::string source;
  std::string cubin;
  std::string ptx;
};

static nvrtcResult sizeOf(const std::string &text, size_t *size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

static nvrtcResult copyOut(const std::string &text, char *destination) {
  std::memcpy(destination, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? "NVRTC_SUCCESS"
                                 : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source,
                               const char *, int, const char *const *,
                               const char *const *) {
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count,
                                const char *const *options) {
  constexpr std::string_view kFlag = "--gpu-architecture=sm_";
  for (int i = 0; i < count; ++i) {
    if (!std::string_view(options[i]).starts_with(kFlag))
      continue;
    const char *architecture = options[i] + kFlag.size();
    program->cubin = makeImage(false, architecture, program->source);
    program->ptx = makeImage(true, architecture, program->source);
    return NVRTC_SUCCESS;
  }
  return NVRTC_ERROR_INVALID_OPTION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t *size) {
  return sizeOf("", size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char *log) {
  return copyOut("", log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  return sizeOf(program->cubin, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
  return copyOut(program->cubin, cubin);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) {
  return sizeOf(program->ptx, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) {
  return copyOut(program->ptx, ptx);
}
