#include "shardwright/runtime/bundle/stages.h"

#include "shardwright/runtime/support/error.h"

#include <algorithm>

namespace shardwright::runtime {
namespace {

bool overlaps(const AxisRef &a, const AxisRef &b) {
  return a.size > 1 && b.size > 1 && a.stride < b.stride * b.size &&
         b.stride < a.stride * a.size;
}

bool meetsStages(const Step &step) {
  return std::holds_alternative<Transfer>(step.action) ||
         std::holds_alternative<Pipeline>(step.action) ||
         std::holds_alternative<Guard>(step.action);
}

/// The arithmetic of a step that must not wait for another stage.
Result<double> countFlops(const Step &step, const AxisRef &stageAxis);

Result<double> countFlops(std::span<const Step> steps,
                          const AxisRef &stageAxis) {
  double total = 0;
  for (const Step &step : steps) {
    SW_TRY_ASSIGN(double flops, countFlops(step, stageAxis));
    total += flops;
  }
  return total;
}

Result<double> countFlops(const Step &step, const AxisRef &stageAxis) {
  const auto &action = step.action;
  if (const auto *product = std::get_if<MatMul>(&action)) {
    const MatMulProblem &p = product->problem;
    double flops = 2;
    for (int64_t size : {p.batch[0], p.batch[1], p.m, p.n, p.k})
      flops *= static_cast<double>(size);
    return flops;
  }
  if (const auto *launch = std::get_if<Launch>(&action))
    return launch->flops;
  if (const auto *loop = std::get_if<Loop>(&action)) {
    SW_TRY_ASSIGN(double body, countFlops(loop->body, stageAxis));
    int64_t trips = (loop->end - loop->begin + loop->step - 1) / loop->step;
    return body * static_cast<double>(trips);
  }
  if (const auto *branch = std::get_if<Branch>(&action)) {
    SW_TRY_ASSIGN(double taken, countFlops(branch->thenSteps, stageAxis));
    SW_TRY_ASSIGN(double skipped, countFlops(branch->elseSteps, stageAxis));
    return std::max(taken, skipped);
  }
  auto checkGroup = [&](const auto &exchange) -> Status {
    for (const AxisRef &axis : exchange.group)
      if (overlaps(axis, stageAxis))
        return error("{} spans stages, which run other steps",
                     toString(exchange));
    return {};
  };
  if (const auto *collective = std::get_if<Collective>(&action))
    SW_TRY(checkGroup(collective->exchange));
  if (const auto *ragged = std::get_if<RaggedAllToAll>(&action))
    SW_TRY(checkGroup(*ragged));
  if (meetsStages(step))
    return error("a branch, a loop or a pass waits for other stages");
  return 0.0;
}

/// A stage's schedule, unrolled: wait for other stages, and then work.
struct Event {
  /// Those that have not met their other end yet.
  std::vector<const Exchange *> messages;
  bool isGuard = false;
  /// Its `end` is its length.
  Activity work;
};

void addMessages(Event &event, std::span<const Message> messages) {
  for (const Message &message : messages)
    event.messages.push_back(&message.exchange);
}

using Order = std::vector<Turn>(const Pipeline &);

/// The time of one run of steps that run so many times.
using Length = std::function<Result<double>(std::span<const Step>, int64_t)>;

Status addEvents(const Pipeline &pipeline, const Length &length, Order order,
                 std::vector<Event> &events) {
  int64_t times = pipeline.microbatches;
  SW_TRY_ASSIGN(double forward, length(pipeline.forward.steps, times));
  SW_TRY_ASSIGN(double backward, length(pipeline.backward.steps, times));
  SW_TRY_ASSIGN(double deferred, length(pipeline.deferred.steps, times));
  for (const Turn &turn : order(pipeline)) {
    Event &event = events.emplace_back();
    addMessages(event, turn.sends());
    addMessages(event, turn.receives());
    auto [pass, microbatch] = turn.work;
    if (pass == &pipeline.forward)
      event.work = {Activity::Kind::Forward, microbatch, 0, forward};
    if (pass == &pipeline.backward)
      event.work = {Activity::Kind::Backward, microbatch, 0, backward};
    if (pass == &pipeline.deferred)
      event.work = {Activity::Kind::Deferred, microbatch, 0, deferred};
  }
  return {};
}

Result<std::vector<Event>> listEvents(std::span<const Step> steps,
                                      const Length &length, Order order) {
  std::vector<Event> events(1);
  while (true) {
    size_t own = std::ranges::find_if(steps, meetsStages) - steps.begin();
    SW_TRY_ASSIGN(events.back().work.end, length(steps.first(own), 1));
    if (own == steps.size())
      return events;
    const auto &action = steps[own].action;
    if (const auto *transfer = std::get_if<Transfer>(&action)) {
      addMessages(events.emplace_back(), transfer->messages);
    } else if (const auto *pipeline = std::get_if<Pipeline>(&action)) {
      SW_TRY(addEvents(*pipeline, length, order, events));
      events.emplace_back();
    } else {
      events.emplace_back().isGuard = true;
    }
    steps = steps.subspan(own + 1);
  }
}

class Play {
public:
  Play(std::vector<std::vector<Event>> events, const Pace &pace)
      : activities(events.size()), pace(pace) {
    for (std::vector<Event> &own : events)
      players.push_back({std::move(own)});
  }

  Status run() {
    for (bool moved = true; moved;) {
      moved = passGuard();
      for (int64_t stage = 0; stage < std::ssize(players); ++stage) {
        SW_TRY_ASSIGN(bool met, meet(stage));
        moved |= advance(stage) || met;
      }
    }
    if (std::ranges::all_of(players, &Player::hasEnded))
      return {};
    std::string states;
    for (size_t stage = 0; stage < players.size(); ++stage)
      states += text("{}stage {} {}", stage ? "; " : "", stage,
                     describe(players[stage]));
    return error("the stages deadlock: {}", states);
  }

  std::vector<std::vector<Activity>> activities;

private:
  struct Player {
    std::vector<Event> events;
    size_t next = 0;
    /// When it reached its event, and when it may leave it at the earliest.
    double arrival = 0, release = 0;

    bool hasEnded() const { return next == events.size(); }
    Event &event() { return events[next]; }
  };

  static std::string describe(Player &player) {
    if (player.hasEnded())
      return "has ended";
    if (player.event().isGuard)
      return "waits in a guard";
    return "waits in " + toString(*player.event().messages.front());
  }

  bool passGuard() {
    double latest = 0;
    for (Player &player : players) {
      if (player.hasEnded() || !player.event().isGuard)
        return false;
      latest = std::max(latest, player.arrival);
    }
    for (Player &player : players) {
      player.event().isGuard = false;
      player.release = latest;
    }
    return true;
  }

  /// Completes the sends of `stage` whose receivers are waiting for them.
  Result<bool> meet(int64_t stage) {
    Player &sender = players[stage];
    if (sender.hasEnded())
      return false;
    std::vector<const Exchange *> &own = sender.event().messages;
    bool met = false;
    // Those that start together leave one after the other.
    double sending = 0;
    for (const Exchange *&send : own) {
      Player &receiver = players[send->peer];
      if (send->kind != CollectiveKind::Send || receiver.hasEnded())
        continue;
      std::vector<const Exchange *> &theirs = receiver.event().messages;
      auto receive = std::ranges::find_if(theirs, [&](const Exchange *other) {
        return other->kind == CollectiveKind::Recv && other->peer == stage;
      });
      if (receive == theirs.end())
        continue;
      SW_TRY(checkEnds(*send, **receive));
      sending += pace.message ? pace.message(stage, *send) : 0;
      double end = std::max(sender.arrival, receiver.arrival) + sending;
      sender.release = std::max(sender.release, end);
      receiver.release = std::max(receiver.release, end);
      theirs.erase(receive);
      send = nullptr;
      met = true;
    }
    std::erase(own, nullptr);
    return met;
  }

  bool advance(int64_t stage) {
    Player &player = players[stage];
    size_t first = player.next;
    for (; !player.hasEnded() && !player.event().isGuard &&
           player.event().messages.empty();
         ++player.next) {
      Activity work = player.event().work;
      work.begin = player.release;
      player.arrival = player.release = work.end += work.begin;
      if (work.kind != Activity::Kind::Other || work.end > work.begin)
        activities[stage].push_back(work);
    }
    return player.next > first;
  }

  const Pace &pace;
  std::vector<Player> players;
};

Result<std::vector<std::vector<Activity>>>
play(const Manifest &manifest, Order order, const Pace &pace = {}) {
  std::vector<std::vector<Event>> events;
  for (const Stage &stage : manifest.stages) {
    auto length = [&](std::span<const Step> steps, int64_t times) {
      return pace.work ? pace.work(std::ssize(events), steps, times)
                       : countFlops(steps, manifest.stageAxis);
    };
    auto own = listEvents(stage.schedule, length, order);
    SW_TRY(own.status().within(text("stage {}", events.size())));
    events.push_back(std::move(*own));
  }
  Play play(std::move(events), pace);
  if (!manifest.stages.empty())
    SW_TRY(play.run());
  return std::move(play.activities);
}

/// Whether the step would have to wait for a transfer that started before it.
bool waitsForTransfers(const Step &step) {
  if (const auto *loop = std::get_if<Loop>(&step.action))
    return std::ranges::any_of(loop->body, waitsForTransfers);
  return std::holds_alternative<Collective>(step.action) ||
         std::holds_alternative<Branch>(step.action);
}

bool canOvertake(const Turn &receiving, const Turn &earlier) {
  if (earlier.work.pass)
    return std::ranges::none_of(earlier.work.pass->steps, waitsForTransfers);
  for (const Message &send : earlier.sends())
    for (const Message &receive : receiving.receives())
      if (send.exchange.peer == receive.exchange.peer)
        return false;
  return earlier.receives().empty();
}

} // namespace

std::vector<Turn> unroll(const Pipeline &pipeline) {
  auto at = [&](const Pipeline::Pass &pass, int64_t microbatch) {
    return microbatch >= 0 && microbatch < pipeline.microbatches
               ? PassRun{&pass, microbatch}
               : PassRun();
  };
  bool defers = !pipeline.deferred.steps.empty();
  std::vector<Turn> turns;
  PassRun last;
  for (int64_t i = 0; i <= pipeline.microbatches + pipeline.lead; ++i) {
    for (PassRun next :
         {at(pipeline.forward, i), at(pipeline.backward, i - pipeline.lead)}) {
      PassRun due;
      if (defers && last.pass == &pipeline.backward)
        due = at(pipeline.deferred, last.microbatch - pipeline.lag);
      if (due.pass && next.pass)
        turns.push_back({.work = due});
      if (last.pass || next.pass)
        turns.push_back({last, next, next.pass ? next : due});
      last = next;
    }
  }
  for (int64_t i = std::max<int64_t>(pipeline.microbatches - pipeline.lag, 0);
       defers && i < pipeline.microbatches; ++i)
    turns.push_back({.work = {&pipeline.deferred, i}});
  return turns;
}

std::vector<Turn> unrollWithEarlyReceives(const Pipeline &pipeline) {
  if (!pipeline.overlaps)
    return unroll(pipeline);
  // Each of these has either a transfer or work.
  std::vector<Turn> turns;
  for (const Turn &turn : unroll(pipeline)) {
    auto place = turns.end();
    if (turn.sends().empty() && !turn.receives().empty())
      while (place != turns.begin() && canOvertake(turn, place[-1]))
        if ((--place)->work.pass == turn.next.pass)
          break;
    turns.insert(place, {turn.last, turn.next});
    if (turn.work.pass)
      turns.push_back({.work = turn.work});
  }
  return turns;
}

Result<std::vector<std::vector<Activity>>>
playStages(const Manifest &manifest) {
  SW_TRY(play(manifest, unrollWithEarlyReceives).status());
  // An early receive holds up no work, so the times are those without it.
  return play(manifest, unroll);
}

std::vector<std::vector<Activity>> timeStages(const Manifest &manifest,
                                              const Pace &pace) {
  return std::move(*play(manifest, unroll, pace));
}

} // namespace shardwright::runtime
