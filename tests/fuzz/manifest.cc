// The input is the "program" of a bundle's manifest. It is read and verified,
// and must print, and read again, as the same manifest.

#include "shardwright/runtime/bundle/bundle.h"
#include "shardwright/runtime/bundle/manifest_json.h"

#include <cstdio>
#include <cstdlib>

using namespace shardwright::runtime;

static Result<Bundle> parseBundle(std::string_view text) {
  SW_TRY_ASSIGN(Json root, Json::parse(text));
  Status status;
  Bundle bundle{readManifest(JsonReader(root, status))};
  SW_TRY(status);
  bundle.files = {{"kernels.cu", ""},
                  {"kernels.bin", ""},
                  {kConstantsFile, std::string(64, 'c')}};
  return bundle;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Result<Bundle> first =
      parseBundle({reinterpret_cast<const char *>(data), size});
  if (!first.ok())
    return 0;
  std::string printed = toJson(first->manifest).dump(2);
  Result<Bundle> second = parseBundle(printed);
  if (!second.ok() || toJson(second->manifest).dump(2) != printed ||
      verifyBundle(*first).message() != verifyBundle(*second).message()) {
    std::fprintf(stderr, "this does not read back as it was printed:\n%s\n%s\n",
                 printed.c_str(), second.status().message().c_str());
    std::abort();
  }
  return 0;
}
