#include "shardwright/runtime/executor/team.h"
#include "shardwright/runtime/processes/launcher.h"
#include "shardwright/tests/runtime/conformance/conformance.h"
#include "shardwright/tests/runtime/conformance/device_vector.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace shardwright::runtime {
namespace {

using Numbers = std::vector<double>;
using enum CollectiveKind;

const AxisRef kX{2, 2, "x"}, kY{1, 2, "y"};

/// A group of the mesh [x=2, y=2], with the ranks of its instances written out.
struct KnownGroup {
  Group group;
  std::vector<std::vector<int64_t>> instances;
};

const std::vector<KnownGroup> kGroups = {{{}, {{0}, {1}, {2}, {3}}},
                                         {{kX}, {{0, 2}, {1, 3}}},
                                         {{kY}, {{0, 1}, {2, 3}}},
                                         {{kX, kY}, {{0, 1, 2, 3}}},
                                         {{kY, kX}, {{0, 2, 1, 3}}}};

Numbers inputOf(const Exchange &exchange, int64_t rank) {
  Numbers numbers(exchange.count);
  for (int64_t i = 0; i < exchange.count; ++i) {
    int64_t value = (i * i + 7 * rank * (i + 1) + rank) % 23;
    if (exchange.type == ElementType::Bool)
      value %= 2;
    else if (exchange.type != ElementType::U8)
      value -= 11;
    numbers[i] = static_cast<double>(value);
  }
  return numbers;
}

Numbers reduced(const Exchange &exchange, const std::vector<int64_t> &peers) {
  Numbers totals = inputOf(exchange, peers[0]);
  for (int64_t peer : std::span(peers).subspan(1)) {
    Numbers values = inputOf(exchange, peer);
    for (size_t i = 0; i < totals.size(); ++i) {
      if (exchange.reduction == Reduction::Min)
        totals[i] = std::min(totals[i], values[i]);
      else if (exchange.reduction == Reduction::Max ||
               exchange.type == ElementType::Bool)
        totals[i] = std::max(totals[i], values[i]);
      else
        totals[i] += values[i];
    }
  }
  return totals;
}

Numbers outputOf(const Exchange &exchange, const std::vector<int64_t> &peers,
                 int64_t rank) {
  auto ownPart = [&](const Numbers &whole) {
    int64_t part = exchange.count / std::ssize(peers);
    auto first =
        whole.begin() + (std::ranges::find(peers, rank) - peers.begin()) * part;
    return Numbers(first, first + part);
  };
  if (exchange.kind == AllReduce)
    return reduced(exchange, peers);
  if (exchange.kind == ReduceScatter)
    return ownPart(reduced(exchange, peers));
  Numbers joined;
  for (int64_t peer : peers) {
    Numbers values = inputOf(exchange, peer);
    std::ranges::copy(exchange.kind == AllToAll ? ownPart(values) : values,
                      std::back_inserter(joined));
  }
  return joined;
}

class CommunicatorConformance : public testing::Test {
protected:
  void SetUp() override { createTeam(60); }

  void createTeam(double timeoutSeconds) {
    BackendOptions options{.rankCount = 4, .timeoutSeconds = timeoutSeconds};
    if (launchedProcessCount() > 1) {
      Result<Process> process = joinLaunchedProcesses();
      ASSERT_TRUE(succeeds(process));
      options.process = *process;
    }
    auto created = Team::create(conformanceBackend(), options);
    ASSERT_TRUE(succeeds(created));
    team = *created;
  }

  using PerRank = std::function<Numbers(int64_t rank)>;

  /// Runs the exchange, and gives the outputs of this process's ranks.
  Result<std::map<int64_t, Numbers>>
  run(const Exchange &exchange, const PerRank &input, bool inPlace = false) {
    std::map<int64_t, Numbers> outputs;
    for (const Rank &rank : team->ranks())
      outputs[rank.index] = {};
    SW_TRY(team->together([&](size_t slot) {
      const auto &[rank, device, communicator] = team->ranks()[slot];
      DeviceVector in(*device, encode(exchange.type, input(rank)));
      DeviceVector out(*device,
                       encode(exchange.type, Numbers(exchange.outputCount())));
      DeviceVector<std::byte> &target = inPlace ? in : out;
      SW_TRY(communicator->prepare(exchange));
      SW_TRY(communicator->run(exchange, in.data(), target.data(),
                               Stream::Compute));
      SW_TRY(communicator->finish());
      outputs.at(rank) = decode(exchange.type, target.values());
      return Status();
    }));
    return outputs;
  }

  void check(Exchange exchange, const KnownGroup &known, bool inPlace = false) {
    exchange.group = known.group;
    SCOPED_TRACE(toString(exchange) + " of " +
                 std::string(toString(exchange.type)));
    auto outputs = run(
        exchange, [&](int64_t rank) { return inputOf(exchange, rank); },
        inPlace);
    ASSERT_TRUE(succeeds(outputs));
    for (const std::vector<int64_t> &peers : known.instances)
      for (int64_t rank : peers)
        if (outputs->contains(rank))
          EXPECT_EQ(outputs->at(rank), outputOf(exchange, peers, rank));
  }

  /// All ranks but rank 2 enter an all-reduce, while that one does `instead`.
  Status runWithoutRankTwo(const Status &instead) {
    Exchange exchange{.count = 1, .group = {kX, kY}, .location = "model.py:7"};
    std::vector<DeviceVector<float>> values;
    for (const Rank &rank : team->ranks())
      values.emplace_back(*rank.device, std::vector<float>{1});
    return team->together([&](size_t slot) {
      Communicator &communicator = *team->ranks()[slot].communicator;
      SW_TRY(communicator.prepare(exchange));
      if (slot == 2)
        return instead;
      float *value = values[slot].data();
      SW_TRY(communicator.run(exchange, value, value, Stream::Compute));
      return communicator.finish();
    });
  }

  std::shared_ptr<Team> team;
};

TEST_F(CommunicatorConformance, RunsEachKindOnEachGroup) {
  for (const KnownGroup &group : kGroups)
    for (CollectiveKind kind : {AllReduce, AllGather, ReduceScatter, AllToAll})
      for (int64_t count : {0, 4, 4100})
        check({.kind = kind, .count = count}, group);
}

TEST_F(CommunicatorConformance, ReducesEachTypeInEachWay) {
  for (int type = 0; type <= static_cast<int>(ElementType::F64); ++type)
    for (Reduction reduction : {Reduction::Sum, Reduction::Max, Reduction::Min})
      for (CollectiveKind kind : {AllReduce, ReduceScatter})
        check({kind, reduction, static_cast<ElementType>(type), 300},
              kGroups[4]);
}

TEST_F(CommunicatorConformance, AllReducesAnyCountInPlace) {
  for (int64_t count : {1, 3, 7, 1027})
    check({.count = count}, kGroups[3], /*inPlace=*/true);
}

TEST_F(CommunicatorConformance, PermutesBetweenTwoOrdersOfTheRanks) {
  Exchange exchange{.kind = Permute,
                    .type = ElementType::I16,
                    .count = 5,
                    .group = {kY, kX},
                    .sourceGroup = {kX, kY}};
  auto outputs =
      run(exchange, [&](int64_t rank) { return inputOf(exchange, rank); });
  ASSERT_TRUE(succeeds(outputs));
  const std::array<int64_t, 4> sources = {0, 2, 1, 3};
  for (const auto &[rank, output] : *outputs)
    EXPECT_EQ(output, inputOf(exchange, sources[rank]));
}

TEST_F(CommunicatorConformance, PermutesAnyPairsAndGivesTheOthersZeros) {
  // An open shift, a ring, and a list in which rank 0 is idle and 1 keeps its
  // own.
  for (const std::vector<int64_t> &sources : std::vector<std::vector<int64_t>>{
           {-1, 0, 1, 2}, {1, 2, 3, 0}, {-1, 1, -1, 2}}) {
    Exchange exchange{.kind = Permute,
                      .type = ElementType::I16,
                      .count = 5,
                      .group = {kX, kY},
                      .sourceGroup = {kX, kY},
                      .sources = sources};
    auto outputs =
        run(exchange, [&](int64_t rank) { return inputOf(exchange, rank); });
    ASSERT_TRUE(succeeds(outputs));
    for (const auto &[rank, output] : *outputs) {
      EXPECT_EQ(output, sources[rank] < 0 ? Numbers(exchange.count)
                                          : inputOf(exchange, sources[rank]));
    }
  }
}

TEST_F(CommunicatorConformance, SendsAndReceivesAtOnceAndInOrder) {
  // The last is beyond what MPI buffers.
  const std::array<int64_t, 4> counts = {3, 0, 3, 70001};
  EXPECT_TRUE(succeeds(team->together([&](size_t slot) {
    const auto &[rank, device, communicator] = team->ranks()[slot];
    std::deque<Exchange> messages;
    std::deque<DeviceVector<int32_t>> buffers;
    std::vector<Parcel> parcels;
    auto contents = [&](int64_t sender, size_t i) {
      return std::vector(counts[i], static_cast<int32_t>(10 * sender + i));
    };
    for (CollectiveKind kind : {Send, Recv}) {
      for (size_t i = 0; i < counts.size(); ++i) {
        messages.push_back({.kind = kind,
                            .type = ElementType::I32,
                            .count = counts[i],
                            .group = {kX},
                            .peer = 1 - kX.coordinate(rank)});
        SW_TRY(communicator->prepare(messages.back()));
        buffers.emplace_back(*device, contents(kind == Send ? rank : 9, i));
        parcels.push_back({&messages.back(), reinterpret_cast<std::byte *>(
                                                 buffers.back().data())});
      }
    }
    SW_TRY(communicator->transfer(parcels, Stream::Compute));
    SW_TRY(communicator->finish());
    for (size_t i = 0; i < counts.size(); ++i)
      EXPECT_EQ(buffers[counts.size() + i].values(), contents(rank ^ 2, i));
    return Status();
  })));
}

TEST_F(CommunicatorConformance, AReceiveEndsWithItsSender) {
  if (team->spansProcesses())
    GTEST_SKIP() << "it would end the job";
  for (const Status &instead : {Status::failure("planted"), Status()}) {
    createTeam(instead.ok() ? 1 : 60);
    Exchange message{.kind = Recv, .count = 1, .group = {kX}, .peer = 1};
    DeviceVector<std::byte> buffer(*team->ranks()[0].device,
                                   encode(message.type, {0}));
    Status outcome = team->together([&](size_t slot) {
      Communicator &communicator = *team->ranks()[slot].communicator;
      SW_TRY(communicator.prepare(message));
      if (slot != 0)
        return slot == 2 ? instead : Status();
      Parcel parcel{&message, buffer.data()};
      SW_TRY(communicator.transfer({&parcel, 1}, Stream::Compute));
      return communicator.finish();
    });
    EXPECT_TRUE(
        failsWith(outcome, instead.ok() ? "recv from {x}=1" : "planted"));
  }
}

TEST_F(CommunicatorConformance, OrdersAllFloatsAndKeepsNanInMaxAndMin) {
  // Element i * 9 + j meets number i, on one rank, with number j on the others.
  const Numbers numbers = {-INFINITY, -3,       -0x1p-20, 0,   0x1p-20,
                           3,         INFINITY, NAN,      -NAN};
  auto input = [&](int64_t rank) {
    Numbers values(81);
    for (int64_t k = 0; k < 81; ++k)
      values[k] = numbers[k % 4 == rank ? k / 9 : k % 9];
    return values;
  };
  using enum ElementType;
  for (ElementType type : {F16, BF16, F32, F64})
    for (Reduction reduction : {Reduction::Max, Reduction::Min}) {
      auto outputs = run({AllReduce, reduction, type, 81, {kX, kY}}, input,
                         /*inPlace=*/true);
      ASSERT_TRUE(succeeds(outputs));
      for (const auto &[rank, output] : *outputs)
        for (int64_t k = 0; k < 81; ++k) {
          double a = numbers[k / 9], b = numbers[k % 9];
          if (std::isunordered(a, b))
            EXPECT_TRUE(std::isnan(output[k])) << toString(type) << " " << k;
          else
            EXPECT_EQ(output[k], reduction == Reduction::Max ? std::max(a, b)
                                                             : std::min(a, b))
                << toString(type) << " " << k;
        }
    }
}

TEST_F(CommunicatorConformance, GivesAllRanksTheSameBits) {
  // The order of these additions changes their rounding.
  auto input = [](int64_t rank) {
    Numbers numbers(1001);
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = std::tan(static_cast<double>(i * 4 + rank));
    return numbers;
  };
  auto sums = run({.count = 1001, .group = {kX, kY}}, input);
  ASSERT_TRUE(succeeds(sums));
  auto all = run({.kind = AllGather, .count = 1001, .group = {kX, kY}},
                 [&](int64_t rank) { return sums->at(rank); });
  ASSERT_TRUE(succeeds(all));
  const Numbers &gathered = all->begin()->second;
  EXPECT_TRUE(
      std::equal(gathered.begin() + 1001, gathered.end(), gathered.begin()));
}

TEST_F(CommunicatorConformance, AFailingRankReleasesTheOthers) {
  if (team->spansProcesses())
    GTEST_SKIP() << "it would end the job";
  EXPECT_TRUE(
      failsWith(runWithoutRankTwo(Status::failure("planted")), "planted"));
  check({.count = 8}, kGroups[3]);
}

TEST_F(CommunicatorConformance, ATimeOutNamesTheCollective) {
  if (team->spansProcesses())
    GTEST_SKIP() << "it would end the job";
  createTeam(1);
  EXPECT_TRUE(
      failsWith(runWithoutRankTwo({}), "all_reduce over {x, y} at model.py:7"));
}

} // namespace

} // namespace shardwright::runtime
