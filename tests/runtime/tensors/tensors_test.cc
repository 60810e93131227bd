#include "shardwright/runtime/tensors/convert.h"
#include "shardwright/runtime/tensors/half.h"
#include "shardwright/runtime/tensors/safetensors.h"
#include "shardwright/tests/runtime/testing.h"

#include <cmath>
#include <numeric>

namespace shardwright::runtime {
namespace {

using enum ElementType;

const AxisRef kX{2, 2, "x"}, kY{1, 2, "y"};

/// Checks every finite number against the definition of the format, and the
/// rounding at and around each midpoint between two of them.
template <typename Half>
void checkAllNumbers(int fractionBits, int bias) {
  auto valueOf = [&](int bits) {
    int exponent = bits >> fractionBits, fraction = bits % (1 << fractionBits);
    return std::ldexp(fraction + (exponent > 0 ? 1 << fractionBits : 0),
                      std::max(exponent, 1) - bias - fractionBits);
  };
  int infinity = (2 * bias + 1) << fractionBits;
  for (int bits = 0; bits < infinity; ++bits) {
    auto value = static_cast<float>(valueOf(bits));
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    ASSERT_EQ(static_cast<float>(Half(-value)), -value);
    auto middle = static_cast<float>((valueOf(bits) + valueOf(bits + 1)) / 2);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0f)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Half(-INFINITY)), -INFINITY);
  EXPECT_TRUE(
      std::isnan(static_cast<float>(Half(std::bit_cast<float>(0x7f800001)))));
}

TEST(Convert, RoundsHalvesToNearestEven) {
  checkAllNumbers<Float16>(10, 15);
  checkAllNumbers<BFloat16>(7, 127);
}

TEST(Convert, RefusesAnIntegerThatDoesNotFit) {
  int64_t target = 0;
  for (auto [value, type, fits] :
       {std::tuple(int64_t{-128}, I8, true),
        std::tuple(int64_t{128}, I8, false), std::tuple(int64_t{-1}, U8, false),
        std::tuple(int64_t{2}, Bool, false)})
    EXPECT_EQ(convert(I64, &value, type, &target, 1), fits) << value;
}

TEST(Convert, TellsWhetherAFloatStaysFinite) {
  for (auto [value, type, expected] :
       {std::tuple(65504.0, F16, true), std::tuple(65520.0, F16, false),
        std::tuple(-1e39, F32, false), std::tuple(1e38, BF16, true),
        std::tuple(double{INFINITY}, F16, true)}) {
    std::vector<double> values(3000);
    values.back() = value;
    EXPECT_EQ(fits(F64, values.data(), type, std::ssize(values)), expected)
        << value;
  }
  for (auto [value, expected] :
       {std::pair(-0x1.fep127F, true), std::pair(-0x1.ffp127F, false),
        std::pair(-INFINITY, true)})
    EXPECT_EQ(fits(F32, &value, BF16, 1), expected) << value;
}

TEST(Region, SplitsAxisByAxisInRoundedUpChunks) {
  auto shards = [](const Group &axes) {
    std::vector<std::pair<int64_t, int64_t>> list;
    for (int64_t rank = 0; rank < 4; ++rank) {
      Region region = Region::ofShard({.shape = {5}, .sharding = {axes}}, rank);
      list.emplace_back(region.offset[0], region.extent[0]);
    }
    return list;
  };
  using List = std::vector<std::pair<int64_t, int64_t>>;
  EXPECT_EQ(shards({{1, 4}}), (List{{0, 2}, {2, 2}, {4, 1}, {6, 0}}));
  EXPECT_EQ(shards({kY, kX}), (List{{0, 2}, {3, 2}, {2, 1}, {5, 0}}));
}

TEST(Region, CopiesBetweenViewsAndLeavesPaddingAlone) {
  std::vector<int32_t> whole(12), shard(6, -1);
  std::iota(whole.begin(), whole.end(), 0);
  Tensor fused{.shape = {1, 3, 4}, .sharding = {{}, {kX}, {kY}}};
  HostTensor target{I32, Region::ofShard(fused, 3),
                    reinterpret_cast<std::byte *>(shard.data())};
  ASSERT_TRUE(
      copyOverlap(HostTensor::whole(I32, {2, 6}, whole.data()), target));
  EXPECT_EQ(shard, (std::vector{10, 11, -1, -1, -1, -1}));
}

TEST(Region, IsInPlaceOnlyIfContiguousAndUnpadded) {
  std::vector<int32_t> values(12);
  HostTensor whole = HostTensor::whole(I32, {4, 3}, values.data());
  auto find = [&](const Shape &shape, const std::vector<Group> &sharding) {
    return findInPlace(
        Region::ofShard({.shape = shape, .sharding = sharding}, 3), whole);
  };
  EXPECT_EQ(find({4, 3}, {{kX}, {}}), whole.data + 24);
  EXPECT_EQ(find({3, 4}, {{kX}, {}}), nullptr);
  EXPECT_EQ(find({3, 4}, {{}, {kX}}), nullptr);
}

TEST(Region, ComparesLayoutsAcrossViews) {
  Tensor flat{.shape = {5, 12}, .sharding = {{kX}, {}}};
  EXPECT_TRUE(
      haveSameLayout(flat, {.shape = {5, 3, 4}, .sharding = {{kX}, {}, {}}}));
  EXPECT_FALSE(haveSameLayout(flat, {.shape = {60}, .sharding = {{kX}}}));
  EXPECT_FALSE(
      haveSameLayout({.shape = {5, 12}, .sharding = {{}, {kX}}},
                     {.shape = {5, 3, 4}, .sharding = {{}, {}, {kX}}}));
}

std::string safetensors(const std::string &header, const std::string &data) {
  uint64_t size = header.size();
  return std::string(reinterpret_cast<char *>(&size), sizeof size) + header +
         data;
}

TEST(Safetensors, AppearsOnlyOnCommit) {
  std::filesystem::path folder = testFolder(), path = folder / "a.safetensors";
  std::vector<TensorFileWriter::Entry> entries = {{"byte", U8, {1}},
                                                  {"wide", F64, {}}};
  uint8_t byte = 7;
  double wide = -2.5;
  ASSERT_TRUE(
      succeeds(TensorFileWriter::create(path, entries)->write(0, &byte)));
  EXPECT_TRUE(std::filesystem::is_empty(folder));

  auto writer = TensorFileWriter::create(path, entries);
  ASSERT_TRUE(succeeds(writer->write(0, &byte)) &&
              succeeds(writer->write(1, &wide)));
  ASSERT_TRUE(succeeds(writer->commit()));
  auto files = TensorFiles::open(path);
  ASSERT_TRUE(succeeds(files));
  EXPECT_EQ(readNumber(U8, (*files->find("byte"))->data), 7);
  EXPECT_EQ(*reinterpret_cast<double *>((*files->find("wide"))->data), -2.5);
  EXPECT_TRUE(succeeds(files->verifyChecksum("wide")));
}

TEST(Safetensors, RefusesADamagedFile) {
  std::filesystem::path path = testFolder() / "a.safetensors";
  auto entry = [](const std::string &shape, const std::string &offsets) {
    return R"({"w":{"dtype":"I16","shape":)" + shape + R"(,"data_offsets":)" +
           offsets + "}}";
  };
  for (const auto &[contents, message] :
       std::vector<std::array<std::string, 2>>{
           {"", "too short"},
           {"PK\3\4 a zip archive", "another kind of file"},
           {safetensors("{", ""), "not valid JSON"},
           {safetensors("[]", ""), "the top level must be"},
           {safetensors(std::string(9999, '[') + std::string(9999, ']'), ""),
            "nested"},
           {safetensors(R"({"w":{"shape":[]}})", ""), "'w.dtype' is missing"},
           {safetensors(entry("[2]", "[0,4]"), "123"), "truncated"},
           {safetensors(entry("[3]", "[0,4]"), "1234"),
            "wrong number of bytes"},
           {safetensors(entry("[4294967296,4294967296]", "[0,0]"), ""),
            "impossible"}}) {
    ASSERT_TRUE(succeeds(writeFile(path, contents)));
    EXPECT_TRUE(failsWith(TensorFiles::open(path), message));
  }
}

TEST(Safetensors, FollowsAHuggingFaceIndex) {
  std::filesystem::path folder = testFolder();
  for (const auto &[name, contents] : std::vector<std::array<std::string, 2>>{
           {"1.safetensors",
            safetensors(
                R"({"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})",
                "\5")},
           {"2.safetensors",
            safetensors(
                R"({"b":{"dtype":"F8_E5M2","shape":[],"data_offsets":[0,1]}})",
                "x")},
           {"model.safetensors.index.json",
            R"({"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})"}})
    ASSERT_TRUE(succeeds(writeFile(folder / name, contents)));
  auto files = TensorFiles::openModel(folder);
  ASSERT_TRUE(succeeds(files));
  EXPECT_EQ(readNumber(U8, (*files->find("a"))->data), 5);
  EXPECT_TRUE(failsWith(files->find("b"), "unsupported type F8_E5M2"));
  EXPECT_EQ(*files->find("c"), nullptr);
  EXPECT_TRUE(
      failsWith(files->verifyChecksum("a"), "'a' or its checksum is missing"));

  ASSERT_TRUE(succeeds(writeFile(folder / "2.safetensors",
                                 *readFile(folder / "1.safetensors"))));
  EXPECT_TRUE(
      failsWith(TensorFiles::openModel(folder), "'a' is also in another file"));
}

} // namespace

} // namespace shardwright::runtime
