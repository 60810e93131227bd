#include "shardwright/runtime/bundle/bundle.h"

#include "shardwright/runtime/bundle/manifest_json.h"
#include "shardwright/runtime/bundle/verifier.h"
#include "shardwright/runtime/support/checksum.h"
#include "shardwright/runtime/support/error.h"
#include "shardwright/runtime/support/file.h"
#include "shardwright/runtime/support/file_format.h"

#include <filesystem>

namespace shardwright::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char *kManifestFile = "manifest.json";

/// Covers "program". Each of the other files has its own checksum in "files".
std::string manifestChecksum(const Json &root) {
  Status ignored;
  return toHex(checksum(JsonReader(root, ignored)["program"].copy().dump()));
}

/// Version 2 only adds fields, which a reader of version 1 would skip.
Status keepAsItIs(Json &) { return {}; }

constexpr Migration kMigrations[] = {keepAsItIs};

constexpr FileFormat kFormat = {.name = "shardwright-bundle",
                                .computeChecksum = manifestChecksum,
                                .migrations = kMigrations};

std::string manifestText(const Bundle &bundle) {
  Json checksums = Json::object();
  for (const auto &[name, contents] : bundle.files)
    checksums.set(name, toHex(checksum(contents)));
  Json root = Json::object({{"format", kFormat.name},
                            {"version", kFormat.version()},
                            {"checksum", ""}});
  root.set("files", std::move(checksums));
  root.set("program", toJson(bundle.manifest));
  root.set("checksum", manifestChecksum(root));
  return root.dump(3) + "\n";
}

Result<Json> readManifestFile(const fs::path &folder) {
  SW_TRY_ASSIGN(MappedFile file, MappedFile::open(folder / kManifestFile));
  Result<Json> root = Json::parse(file.contents());
  SW_TRY(root.status().within(kManifestFile));
  return root;
}

/// Lets a folder be replaced only if all that it holds is a bundle's.
Status checkReplaceable(const fs::path &folder) {
  std::error_code code;
  if (!fs::exists(folder, code))
    return {};
  if (!fs::is_directory(folder, code))
    return error("it exists and is not a folder");
  if (fs::equivalent(folder, ".", code))
    return error("it would replace the current folder; name a new one");
  if (fs::is_empty(folder, code))
    return {};

  Status status;
  Result<Json> root = readManifestFile(folder);
  if (!root.ok() ||
      JsonReader(*root, status)["format"].string() != kFormat.name)
    return error("the folder exists and is not a bundle");
  JsonReader files = JsonReader(*root, status)["files"];
  for (fs::recursive_directory_iterator entry(folder, code), end;
       !code && entry != end; entry.increment(code)) {
    std::string name = entry->path().lexically_relative(folder);
    if (!entry->is_directory(code) && name != kManifestFile && !files.has(name))
      return error("replacing it would delete '{}', which is not the bundle's",
                   name);
  }
  return code ? Status::failure(code.message()) : Status();
}

Status writeFiles(const Bundle &bundle, const fs::path &folder) {
  auto put = [&](const std::string &name, std::string_view contents) {
    std::error_code code;
    fs::create_directories((folder / name).parent_path(), code);
    return code ? Status::failure(code.message())
                : writeFile(folder / name, contents);
  };
  for (const auto &[name, contents] : bundle.files)
    SW_TRY(put(name, contents));
  return put(kManifestFile, manifestText(bundle));
}

Status replaceFolder(const Bundle &bundle, const std::string &folder) {
  SW_TRY(verifyBundle(bundle));
  std::error_code code;
  fs::path target = fs::weakly_canonical(fs::absolute(folder, code), code);
  if (code || folder.empty())
    return error("that is not a usable path");
  if (!target.has_filename())
    target = target.parent_path();
  SW_TRY(checkReplaceable(target));

  std::string staged = stagingPath(target);
  Status status = writeFiles(bundle, staged);
  if (status.ok())
    status = swapFolderIn(staged, target);
  fs::remove_all(staged, code);
  return status;
}

Status readFolder(const fs::path &folder, Bundle &bundle) {
  SW_TRY_ASSIGN(Json root, readManifestFile(folder));
  SW_TRY(verifyAndMigrate(root, kFormat, kManifestFile));
  Status status;
  JsonReader reader(root, status);
  bundle.manifest = readManifest(reader["program"]);
  for (const auto &[name, expected] : reader["files"].members()) {
    SW_TRY(verifyFileName(name));
    SW_TRY_ASSIGN(bundle.files[name], readFile(folder / name));
    if (toHex(checksum(bundle.files[name])) != expected.string())
      return error("'{}' is damaged: its checksum is wrong", name);
  }
  SW_TRY(status.within(kManifestFile));
  return verifyBundle(bundle);
}

} // namespace

Status writeBundle(const Bundle &bundle, const std::string &folder) {
  return replaceFolder(bundle, folder)
      .within(text("cannot write the bundle '{}'", folder));
}

Result<Bundle> readBundle(const std::string &folder) {
  Bundle bundle;
  SW_TRY(readFolder(folder, bundle)
             .within(text("cannot load the bundle '{}'", folder)));
  return bundle;
}

uint64_t fingerprint(const Bundle &bundle) {
  std::string all = toJson(bundle.manifest).dump();
  for (const auto &[name, contents] : bundle.files)
    if (name != kReportFile)
      all += name + toHex(checksum(contents));
  return checksum(all);
}

} // namespace shardwright::runtime
