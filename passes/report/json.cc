#include "shardwright/passes/report/report.h"
#include "shardwright/passes/report/schedule.h"

#include "shardwright/passes/report/search.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using llvm::json::OStream;

namespace shardwright::report {

static void write(OStream &json, const Collective &collective) {
  Source source = findSource(collective.location);
  json.attribute("kind", collective.kind);
  json.attribute("axes", collective.axes);
  json.attribute("bytes_sent", collective.bytesSent);
  json.attribute("location", source.line);
  json.attribute("module", source.module);
  json.attribute("layer", getLayer(source.module));
  json.attribute("cause", collective.cause);
  json.attribute("from", collective.from);
  json.attribute("to", collective.to);
  json.attribute("group_size", collective.groupSize);
  json.attribute("type", collective.type);
  json.attribute("elements", collective.elements);
  json.attribute("count", collective.count);
  json.attribute("conditional", collective.conditional);
  if (collective.stage)
    json.attribute("stage", *collective.stage);
  if (collective.peer)
    json.attribute("peer", *collective.peer);
}

static void write(OStream &json, const Tensor &tensor) {
  json.attribute("name", tensor.name);
  json.attribute("role", tensor.role);
  json.attribute("type", tensor.type);
  json.attribute("shape", tensor.shape);
  json.attribute("sharding", tensor.sharding);
  json.attribute("local_shape", tensor.localShape);
  json.attribute("bytes_per_device", tensor.localBytes);
  if (!tensor.stages.empty())
    json.attribute("stages", tensor.stages);
}

static void write(OStream &json, const Stage::Work &work) {
  json.attribute("kind", work.kind);
  if (work.kind != "other")
    json.attribute("microbatch", work.microbatch);
  json.attribute("begin", work.begin);
  json.attribute("end", work.end);
}

static void write(OStream &json, const IdleAxis &axis) {
  json.attribute("axis", axis.name);
  json.attribute("size", axis.size);
}

static void write(OStream &json, const Repetition &repetition) {
  json.attribute("module", repetition.source.module);
  json.attribute("location", repetition.source.line);
  json.attribute("axes", repetition.axes);
  json.attribute("group_size", repetition.groupSize);
  json.attribute("share", repetition.share);
}

static void write(OStream &json, const Estimate &estimate) {
  json.attribute("hardware", llvm::json::fixUTF8(estimate.hardware));
  json.attribute("step_seconds", estimate.stepSeconds);
  json.attributeObject("parts", [&] {
    for (auto [name, seconds] : estimate.getParts())
      json.attribute(name, seconds);
  });
  json.attribute("hidden_seconds", estimate.hidden);
}

template <typename T>
static void writeList(OStream &json, StringRef key,
                      const std::vector<T> &items) {
  json.attributeArray(key, [&] {
    for (const T &item : items)
      // One item to a line reads and compares better than one number to a line.
      json.rawValue([&](raw_ostream &os) {
        OStream line(os);
        line.object([&] { write(line, item); });
      });
  });
}

static void writeStages(OStream &json, const Report &report) {
  json.attribute("stage_axis", report.stageAxis);
  json.attribute("idle_share", report.getIdleShare());
  json.attributeArray("stages", [&] {
    for (int64_t position = 0; position < std::ssize(report.stages); ++position)
      json.object([&] {
        const Stage &stage = report.stages[position];
        json.attribute("layers", stage.layers);
        json.attribute("bytes_sent_per_device", stage.bytesSent);
        json.attribute("flops_per_device", stage.flops);
        json.attribute("temporary_bytes_per_device", stage.temporaryBytes);
        json.attribute("total_bytes_per_device",
                       report.getTotalBytes(position));
        json.attribute("live_microbatches", stage.liveMicrobatches);
        if (int64_t deferred = countDeferred(stage))
          json.attribute("deferred_microbatches", deferred);
        writeList(json, "schedule", stage.work);
      });
  });
}

void printJson(const Report &report, raw_ostream &os) {
  OStream json(os, /*IndentSize=*/2);
  json.object([&] {
    json.attributeObject("mesh", [&] {
      for (const MeshAxis &axis : report.mesh)
        json.attribute(axis.name, axis.size);
    });
    json.attribute("bytes_sent_per_device", report.bytesSent);
    json.attribute("flops_per_device", report.flops);
    json.attribute("temporary_bytes_per_device", report.temporaryBytes);
    json.attribute("total_bytes_per_device", report.getTotalBytes());
    if (report.worstRouting)
      json.attributeObject("worst_routing", [&] {
        json.attribute("bytes_sent_per_device", report.worstRouting->bytesSent);
        json.attribute("flops_per_device", report.worstRouting->flops);
      });
    if (report.launches)
      json.attribute("launches_per_step", *report.launches);
    if (report.estimate)
      json.attributeObject("estimate", [&] { write(json, *report.estimate); });
    if (report.ops)
      json.attribute("ops", *report.ops);
    if (report.seconds)
      json.attributeObject("seconds", [&] {
        json.attribute("import", report.seconds->import);
        if (report.seconds->search)
          json.attribute("search", *report.seconds->search);
        json.attribute("shard", report.seconds->shard);
        json.attribute("lower", report.seconds->lower);
      });
    if (report.search)
      json.attributeObject("search",
                           [&] { writeSearch(*report.search, json); });
    if (!report.stages.empty())
      writeStages(json, report);
    if (report.waste) {
      writeList(json, "idle_axes", report.waste->idleAxes);
      writeList(json, "repeated_arithmetic", report.waste->repetitions);
    }
    writeList(json, "tensors", report.tensors);
    writeList(json, "collectives", report.collectives);
  });
  os << "\n";
}

} // namespace shardwright::report
