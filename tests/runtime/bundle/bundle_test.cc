#include "shardwright/runtime/bundle/bundle.h"
#include "shardwright/runtime/bundle/manifest_json.h"
#include "shardwright/runtime/support/checksum.h"
#include "shardwright/runtime/support/file.h"
#include "shardwright/tests/runtime/testing.h"

#include <cmath>
#include <regex>

namespace shardwright::runtime {
namespace {

namespace fs = std::filesystem;

const AxisRef kX{3, 2, "x"}, kY{1, 3, "y"};

/// Has one of everything.
Bundle sample() {
  Bundle bundle;
  bundle.files = {{"kernels/a.cu", "source"},
                  {"kernels/a.cubin", std::string("\0\1", 2)},
                  {kConstantsFile, std::string(64, 'c')}};
  Manifest &m = bundle.manifest;
  m.target = Target::Cuda;
  m.mesh = {{"x", 2}, {"y", 3}};
  m.tensors = {{.name = "wéight",
                .aliases = {"tied"},
                .role = Role::Parameter,
                .shape = {5, 3, 4},
                .userShape = {5, 12},
                .sharding = {{kX}, {}, {kY}},
                .frozen = true},
               {.name = "best",
                .role = Role::State,
                .init = -double{INFINITY},
                .updated = true},
               {.name = "seed",
                .role = Role::State,
                .type = ElementType::I64,
                .init = INT64_MAX}};
  m.arenaBytes = 1024;
  m.modules = {{"kernels/a.cu", {{"sm_90", "kernels/a.cubin"}}}};
  m.kernels = {{.symbol = "a", .grid = {2, 3, 4}, .sharedBytes = 8}};
  m.checks = {"bad token"};
  m.eventCount = 1;
  BufferRef moving{.offset = 64, .terms = {{LoopCounter{0}, 16}}};
  MatMulProblem problem{.m = 2,
                        .n = 2,
                        .k = 2,
                        .a = {.row = 2},
                        .b = {.row = 1, .column = 2},
                        .c = {.row = 2},
                        .alpha = 0.1f,
                        .hasBias = true};
  m.schedule = {
      {Launch{0, {{Space::StatusWord}}, {7, Coordinate{3, 2}}}},
      {Loop{
          0,
          8,
          2,
          {{MatMul{
              problem, {Space::Tensor, 0}, moving, {}, {Space::Constants}}}}}},
      {Collective{{.kind = CollectiveKind::Permute,
                   .count = 6,
                   .group = {kX, kY},
                   .sourceGroup = {kY, kX},
                   .location = "m.py:3"},
                  {},
                  {.offset = 64},
                  0}},
      {Wait{0}},
      {Guard{}},
      {Branch{{}, {{Copy{{}, {Space::Tensor, 1}, 4}}}, {}}}};
  return bundle;
}

template <typename T>
T &step(Manifest &manifest, size_t index) {
  return std::get<T>(manifest.schedule[index].action);
}

void edit(const fs::path &file, const std::string &from,
          const std::string &to) {
  std::string contents = *readFile(file);
  ASSERT_NE(contents.find(from), std::string::npos);
  ASSERT_TRUE(succeeds(
      writeFile(file, contents.replace(contents.find(from), from.size(), to))));
}

/// Gives an edited manifest the right checksum, so that the reader goes on.
void reseal(const fs::path &file) {
  Result<Json> root = Json::parse(*readFile(file));
  if (!root.ok())
    return;
  Status status;
  JsonReader reader(*root, status);
  edit(file, reader["checksum"].string(),
       toHex(checksum(reader["program"].copy().dump())));
}

TEST(Bundle, ReadsBackWhatWasWritten) {
  fs::path folder = testFolder() / "new folder" / "model/";
  ASSERT_TRUE(succeeds(writeBundle(sample(), folder)));
  Result<Bundle> read = readBundle(folder);
  ASSERT_TRUE(succeeds(read));
  EXPECT_EQ(read->files, sample().files);
  EXPECT_EQ(toJson(read->manifest).dump(), toJson(sample().manifest).dump());
  EXPECT_EQ(fingerprint(*read), fingerprint(sample()));
  for (size_t i = 1; i <= 2; ++i)
    EXPECT_EQ(read->manifest.tensors[i].init,
              sample().manifest.tensors[i].init);
  EXPECT_EQ(std::get<MatMul>(step<Loop>(read->manifest, 1).body[0].action)
                .problem.alpha,
            0.1f);
}

// Users have stored bundles like these, so the files must never be changed.
TEST(Bundle, OfVersion1OpensWhole) {
  for (const char *name : {"steps", "stages", "product"}) {
    fs::path stored = fs::path("tests/runtime/bundle/version_1") / name;
    Result<Bundle> bundle = readBundle(stored);
    ASSERT_TRUE(succeeds(bundle));
    fs::path again = testFolder();
    ASSERT_TRUE(succeeds(writeBundle(*bundle, again)));
    auto withoutVersion = [](const fs::path &file) {
      static const std::regex kVersion(R"("version": \d+)");
      return std::regex_replace(*readFile(file), kVersion, "");
    };
    for (const fs::directory_entry &file : fs::directory_iterator(stored))
      EXPECT_EQ(withoutVersion(again / file.path().filename()),
                withoutVersion(file.path()));
  }
}

TEST(Bundle, ReplacesOnlyABundle) {
  fs::path root = testFolder(), folder = root / "model";
  ASSERT_TRUE(succeeds(writeBundle(sample(), folder)));
  ASSERT_TRUE(succeeds(writeBundle(Bundle(), folder)));
  EXPECT_FALSE(fs::exists(folder / "kernels"));
  EXPECT_EQ(std::distance(fs::directory_iterator(root), {}), 1);

  ASSERT_TRUE(succeeds(writeFile(folder / "notes.txt", "mine")));
  EXPECT_TRUE(
      failsWith(writeBundle(sample(), folder), "would delete 'notes.txt'"));
  EXPECT_TRUE(failsWith(writeBundle(sample(), root), "is not a bundle"));
  EXPECT_TRUE(
      failsWith(writeBundle(sample(), folder / "notes.txt"), "not a folder"));
  EXPECT_EQ(*readFile(folder / "notes.txt"), "mine");
  EXPECT_TRUE(succeeds(readBundle(folder)));
}

TEST(Bundle, RefusesADamagedOrNewerOne) {
  fs::path folder = testFolder();
  for (const auto &[file, from, to, message] :
       std::vector<std::array<std::string, 4>>{
           {"manifest.json", "\"version\": 2", "\"version\": 3", "upgrade"},
           {"manifest.json", "\"format\": \"", "\"format\": \"no ",
            "its format is not"},
           {"manifest.json", "\"mesh\": [", "\"mesh\": ", "not valid JSON"},
           {"manifest.json", "1024", "\"big\"",
            "'program.arena_bytes' must be an integer"},
           {"manifest.json", "\"guard\"", "\"jump\"",
            "'program.schedule[4].do'"},
           {"manifest.json", "\"cuda\"", "\"tpu\"",
            "'program.target' has the unknown value \"tpu\""},
           {"manifest.json", "[2,3,4]", "[2,3]",
            "'program.kernels[0].grid' has the wrong length"},
           {"manifest.json", "1024", "1024, \"arena_bytes\": 1024",
            "the key \"arena_bytes\" is repeated"},
           {"manifest.json", "1024", "2048", "'manifest.json' is damaged"},
           {"kernels/a.cu", "source", "sour", "'kernels/a.cu' is damaged"}}) {
    fs::remove_all(folder);
    ASSERT_TRUE(succeeds(writeBundle(sample(), folder)));
    edit(folder / file, from, to);
    if (!message.ends_with("is damaged"))
      reseal(folder / file);
    EXPECT_TRUE(failsWith(readBundle(folder), message));
  }
  fs::resize_file(folder / "manifest.json", (256 << 20) + 1);
  EXPECT_TRUE(failsWith(readBundle(folder), "more than 256 MiB"));
  EXPECT_TRUE(failsWith(readBundle(folder / "absent"), "No such file"));
}

TEST(Bundle, VerifiesTheManifest) {
  auto with = [](auto change) {
    Bundle bundle = sample();
    change(bundle.manifest);
    return verifyBundle(bundle);
  };
  using M = Manifest;
  EXPECT_TRUE(failsWith(with([](M &m) { m.mesh[0].size = 0; }), "size 0"));
  EXPECT_TRUE(
      failsWith(with([](M &m) { m.tensors[1].name = "tied"; }), "two tensors"));
  EXPECT_TRUE(failsWith(with([](M &m) { m.tensors[0].sharding[1] = {kX}; }),
                        "overlaps"));
  EXPECT_TRUE(failsWith(with([](M &m) { m.tensors[0].shape[0] = INT64_MAX; }),
                        "impossible shape"));
  EXPECT_TRUE(
      failsWith(with([](M &m) { m.tensors[1].updated = false; }), "read-only"));
  EXPECT_TRUE(failsWith(with([](M &m) { m.kernels.clear(); }), "no kernel 0"));
  EXPECT_TRUE(
      failsWith(with([](M &m) { step<Loop>(m, 1).end = 64; }), "do not fit"));
  EXPECT_TRUE(failsWith(with([](M &m) { m.schedule[3] = {Guard{}}; }),
                        "nothing waits"));
  EXPECT_TRUE(failsWith(
      with([](M &m) { step<Collective>(m, 2).exchange.sourceGroup = {kX}; }),
      "different ranks"));
  auto withSources = [&](std::vector<int64_t> sources) {
    return with(
        [&](M &m) { step<Collective>(m, 2).exchange.sources = sources; });
  };
  EXPECT_TRUE(failsWith(withSources({0}), "a source for each"));
  EXPECT_TRUE(failsWith(withSources({1, -1, 1, 0, 2, 3}), "from position 1"));
  EXPECT_TRUE(failsWith(withSources({1, -1, 6, 0, 2, 3}), "from position 6"));

  Bundle escaping = sample();
  escaping.files["../outside"] = "";
  EXPECT_TRUE(failsWith(verifyBundle(escaping), "inside the folder"));
}

MatMul &product(Manifest &manifest) {
  return std::get<MatMul>(step<Loop>(manifest, 1).body[0].action);
}

void addCall(Manifest &manifest, const CallTensor &input) {
  manifest.schedule.push_back(
      {Call{.library = "kernels/a.cubin", .inputs = {input}}});
}

void addGroupedProduct(Manifest &manifest, const GroupedProduct &product) {
  manifest.kernels[0].groupedProduct = product;
  step<Launch>(manifest, 0).buffers.assign(4, {});
}

void addConvolution(Manifest &manifest, Convolution::Dimension dimension) {
  manifest.kernels[0].convolution = Convolution{.dimensions = {dimension}};
  step<Launch>(manifest, 0).buffers.assign(3, {});
}

TEST(Bundle, EachPlantedFaultIsRefused) {
  using M = Manifest;
  const std::vector<std::pair<const char *, void (*)(M &)>> faults = {
      {"a schedule cannot have -1 events", [](M &m) { m.eventCount = -1; }},
      {"an arena cannot have -1 bytes", [](M &m) { m.arenaBytes = -1; }},
      {"'best' is updated, but is not persistent",
       [](M &m) { m.tensors[1].role = Role::Input; }},
      {"'best' cannot be on the stages [1]",
       [](M &m) { m.tensors[1].stages = {1}; }},
      {"'best' is on stages that the program lacks",
       [](M &m) {
         m.tensors[1].stages = {1};
         m.tensors[1].stageAxis = kX;
       }},
      {"kernel 'a' has an impossible size",
       [](M &m) { m.kernels[0].grain = 0; }},
      {"a loop cannot run from 0 to 8 by 0",
       [](M &m) { step<Loop>(m, 1).step = 0; }},
      {"it writes to the constants",
       [](M &m) { product(m).c.space = Space::Constants; }},
      {"neither a row nor a column stride of 1",
       [](M &m) { product(m).problem.a.column = 2; }},
      {"a size below 1 or a negative stride",
       [](M &m) { product(m).problem.k = 0; }},
      {"a size below 1 or a negative stride",
       [](M &m) { product(m).problem.a.row = -2; }},
      {"this product cannot apply GELU",
       [](M &m) {
         product(m).problem.gelu = product(m).problem.accumulate = true;
       }},
      {"the input of a product's GELU must lie after its result",
       [](M &m) { product(m).problem.geluInput = -8; }},
      {"a kernel's tensor has an impossible shape",
       [](M &m) { addCall(m, {.shape = {-1}}); }},
      {"a kernel's tensor has an impossible split",
       [](M &m) { addCall(m, {.shape = {4}, .splits = {Split{.dim = 1}}}); }},
      {"a grouped product has impossible sizes or strides",
       [](M &m) { addGroupedProduct(m, {.k = 2}); }},
      {"1200 bytes at offset 0 do not fit",
       [](M &m) { addGroupedProduct(m, {.rows = 300}); }},
      {"a convolution has impossible sizes",
       [](M &m) { addConvolution(m, {.size = 3}); }},
      {"1200 bytes at offset 0 do not fit",
       [](M &m) { addConvolution(m, {.size = 300, .windows = 300}); }},
      {"ragged_all_to_all over {x} has impossible sizes",
       [](M &m) { m.schedule = {{RaggedAllToAll{.group = {kX}, .runs = 0}}}; }},
      {"1200 bytes at offset 0 do not fit",
       [](M &m) { m.schedule = {{RaggedAllToAll{.outputRows = 300}}}; }},
      {"a send is no collective",
       [](M &m) {
         step<Collective>(m, 2).exchange.kind = CollectiveKind::Send;
       }},
      {"step 3: event 0 is still in use",
       [](M &m) { m.schedule[3] = m.schedule[2]; }},
      {"step 3: event 0 is still in use",
       [](M &m) { m.schedule[3] = {Transfer{}}; }},
      {"no collective of this list has started event 0",
       [](M &m) { step<Collective>(m, 2).event.reset(); }}};
  for (const auto &[complaint, plant] : faults) {
    Bundle bundle = sample();
    plant(bundle.manifest);
    EXPECT_TRUE(failsWith(verifyBundle(bundle), complaint)) << complaint;
  }
}

TEST(Mesh, PermuteSourceAndTargetAreInverse) {
  Exchange exchange{.group = {kY, kX}, .sourceGroup = {kX, kY}};
  const std::array<int64_t, 6> sources = {0, 2, 4, 1, 3, 5};
  for (int64_t rank = 0; rank < 6; ++rank) {
    EXPECT_EQ(permuteSource(exchange, rank), sources[rank]);
    EXPECT_EQ(permuteTarget(exchange, sources[rank]), rank);
  }
}

} // namespace

} // namespace shardwright::runtime
