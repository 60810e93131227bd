#include "shardwright/runtime/cpu/cpu_features.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

namespace shardwright::runtime {
namespace {

struct Feature {
  std::string_view llvmName, linuxName;
};

constexpr Feature kFeatures[] = {{"sse3", "pni"},
                                 {"ssse3", "ssse3"},
                                 {"sse4.1", "sse4_1"},
                                 {"sse4.2", "sse4_2"},
                                 {"popcnt", "popcnt"},
                                 {"lzcnt", "abm"},
                                 {"bmi", "bmi1"},
                                 {"bmi2", "bmi2"},
                                 {"f16c", "f16c"},
                                 {"fma", "fma"},
                                 {"gfni", "gfni"},
                                 {"avx", "avx"},
                                 {"avx2", "avx2"},
                                 {"avx512f", "avx512f"},
                                 {"avx512bw", "avx512bw"},
                                 {"avx512cd", "avx512cd"},
                                 {"avx512dq", "avx512dq"},
                                 {"avx512vl", "avx512vl"},
                                 {"avx512ifma", "avx512ifma"},
                                 {"avx512vbmi", "avx512vbmi"},
                                 {"avx512vbmi2", "avx512_vbmi2"},
                                 {"avx512vnni", "avx512_vnni"},
                                 {"avx512bf16", "avx512_bf16"},
                                 {"avx512fp16", "avx512_fp16"},
                                 {"neon", "asimd"},
                                 {"fullfp16", "asimdhp"},
                                 {"bf16", "bf16"},
                                 {"sve", "sve"},
                                 {"sve2", "sve2"}};

/// Empty if the system does not tell.
std::set<std::string, std::less<>> readHostFeatures() {
  std::set<std::string, std::less<>> names;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; names.empty() && std::getline(info, line);) {
    if (!line.starts_with("flags") && !line.starts_with("Features"))
      continue;
    std::istringstream words(line);
    for (std::string word; words >> word;)
      names.insert(word);
  }
  return names;
}

} // namespace

std::string_view hostArchitecture() {
#ifdef __aarch64__
  return "aarch64";
#else
  return "x86_64";
#endif
}

Status checkCpuFeatures(const std::vector<std::string> &features) {
  static const auto present = readHostFeatures();
  std::string missing;
  for (const Feature &feature : kFeatures)
    if (std::ranges::count(features, feature.llvmName) > 0 &&
        !present.contains(feature.linuxName))
      missing += text("{}{}", missing.empty() ? "" : ", ", feature.llvmName);
  if (missing.empty() || present.empty())
    return {};
  return error("the kernels use {}, which this CPU lacks; compile the bundle "
               "on this machine",
               missing);
}

} // namespace shardwright::runtime
