#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_MANIFEST_JSON_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_MANIFEST_JSON_H

#include "shardwright/runtime/bundle/manifest.h"
#include "shardwright/runtime/support/json.h"

namespace shardwright::runtime {

Json toJson(const Manifest &manifest);
Json toJson(const Tensor &tensor);

/// These check the form alone, and report to the reader's status.
Manifest readManifest(const JsonReader &reader);
Tensor readTensor(const JsonReader &reader);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_MANIFEST_JSON_H
