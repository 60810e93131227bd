#ifndef SHARDWRIGHT_RUNTIME_BUNDLE_SCHEDULE_H
#define SHARDWRIGHT_RUNTIME_BUNDLE_SCHEDULE_H

#include "shardwright/runtime/bundle/element_type.h"
#include "shardwright/runtime/bundle/mesh.h"
#include "shardwright/runtime/support/status.h"

#include <array>
#include <compare>
#include <variant>

namespace shardwright::runtime {

/// The rank's coordinate on an axis: `rank / stride % size`.
struct Coordinate {
  int64_t stride = 1;
  int64_t size = 1;
};

/// The counter of an enclosing Loop, or the microbatch of a Pipeline; the
/// outermost one has depth 0.
struct LoopCounter {
  int64_t depth = 0;
  /// If not 0, the counter is taken modulo this.
  int64_t period = 0;
};

/// An integer that the host knows when it issues a step.
using Scalar = std::variant<int64_t, Coordinate, LoopCounter>;

enum class Space : uint8_t {
  /// The temporaries, `Manifest::arenaBytes` long. They hold anything when a
  /// call starts.
  Arena,
  /// The buffer of `Manifest::tensors[tensor]`.
  Tensor,
  /// The contents of the bundle's file `kConstantsFile`; read-only.
  Constants,
  /// One i32, zero when a call starts. A kernel that finds check `i` of
  /// `Manifest::checks` violated stores `i + 1` in it, and goes on.
  StatusWord
};

/// Moves a buffer by `bytes` for each unit of `scalar`.
struct OffsetTerm {
  Scalar scalar;
  int64_t bytes = 0;
};

/// An address: `offset` bytes, plus the terms, into a space. Each space starts
/// at a multiple of `kBufferAlignment`.
struct BufferRef {
  Space space = Space::Arena;
  int64_t tensor = 0;
  int64_t offset = 0;
  std::vector<OffsetTerm> terms;
};

constexpr int64_t kBufferAlignment = 64;

/// Runs `Manifest::kernels[kernel]`.
struct Launch {
  int64_t kernel = 0;
  std::vector<BufferRef> buffers;
  std::vector<Scalar> scalars;
  /// Of a grouped product, for estimates: its arithmetic in a balanced routing.
  double flops = 0;
};

/// Strides in elements. `row` or `column` is 1. An operand's batch strides may
/// be 0, which repeats it; a result's elements are all distinct.
struct MatrixStrides {
  std::array<int64_t, 2> batch = {0, 0};
  int64_t row = 0;
  int64_t column = 1;

  auto operator<=>(const MatrixStrides &) const = default;
};

/// For each index of the batch, c[m, n] = alpha * a[m, k] * b[k, n], plus
/// bias[n] if `hasBias`, plus the old c if `accumulate`. Sums are in f32.
struct MatMulProblem {
  /// Of a and b: F32, BF16 or F16.
  ElementType operandType = ElementType::F32;
  /// Of c and the bias: `operandType` or F32.
  ElementType resultType = ElementType::F32;
  std::array<int64_t, 2> batch = {1, 1};
  /// Each is at least 1.
  int64_t m = 1, n = 1, k = 1;
  MatrixStrides a, b, c;
  float alpha = 1;
  bool hasBias = false;
  bool accumulate = false;
  /// Whether c is the tanh form of GELU of all that. Only on CUDA, and only for
  /// one row-major c that does not accumulate.
  bool gelu = false;
  /// If not 0, GELU's input is written too, this many elements after c.
  int64_t geluInput = 0;
  /// Whether operands of F32 may be rounded to 10 bits of mantissa.
  bool tf32 = false;

  auto operator<=>(const MatMulProblem &) const = default;
};

struct MatMul {
  MatMulProblem problem;
  BufferRef a, b, c;
  /// Contiguous; ignored unless `problem.hasBias`.
  BufferRef bias;
};

/// An axis, or a loop, that cuts a dimension into `size` chunks.
struct Split {
  int64_t dim = 0;
  int64_t size = 1;
  Scalar position;

  int64_t getChunk(int64_t whole) const { return (whole + size - 1) / size; }
};

/// The shard of a tensor of the whole shape `shape`, after each of `splits` in
/// turn.
struct CallTensor {
  BufferRef buffer;
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  std::vector<Split> splits;
};

struct CallAttribute {
  std::string name;
  std::variant<int64_t, double> value;
};

/// Calls a custom op's own kernel, as runtime/capi/kernel.h describes.
struct Call {
  /// The op and its place in the model, for messages.
  std::string op;
  /// A shared object among the bundle's files.
  std::string library;
  std::string symbol;
  std::vector<CallTensor> inputs, outputs;
  std::vector<CallAttribute> attributes;
};

enum class CollectiveKind : uint8_t {
  AllReduce,
  /// Concatenates the inputs, in the order of the group.
  AllGather,
  /// Position p gets the p-th equal part of the reduced input.
  ReduceScatter,
  /// Part q of the output at position p is part p of the input at position q.
  AllToAll,
  /// A rank gets the input of the rank whose position in `sourceGroup` equals
  /// its own in `group`. Both groups hold the same ranks. With `sources`, that
  /// list gives the position in `sourceGroup`.
  Permute,
  /// The two ends of a Message.
  Send,
  Recv
};

/// On Bool, Sum and Max are "or", and Min is "and". Max and Min keep NaNs.
enum class Reduction : uint8_t { Sum, Max, Min };

/// What the ranks of a group exchange, apart from the addresses.
struct Exchange {
  CollectiveKind kind = CollectiveKind::AllReduce;
  Reduction reduction = Reduction::Sum;
  ElementType type = ElementType::F32;
  /// The elements of one rank's input.
  int64_t count = 0;
  Group group;
  /// Only for Permute.
  Group sourceGroup;
  /// Where in the model it comes from, for messages.
  std::string location;
  /// Only for Send and Recv: the other rank's position in the group.
  int64_t peer = 0;
  /// Only for Permute, and may be empty: for each position in `group`, the one
  /// from which it receives, or -1 if it gets zeros. None is listed twice.
  std::vector<int64_t> sources;

  /// The elements of one rank's output.
  int64_t outputCount() const;
};

/// Only an AllReduce may work in place; other buffers do not overlap.
struct Collective {
  Exchange exchange;
  BufferRef input, output;
  /// If set, later steps may run beside this one. They leave both buffers alone
  /// until a Wait for the event, which must come in the same list of steps.
  std::optional<int64_t> event;
};

/// Sends each rank of a group `runs` runs of rows, whose lengths the host reads
/// from the device. They lie end to end: in the input by position and then by
/// run, and in the output by run and then by position.
///
/// The call fails if a length is negative, if the runs do not fit their buffer,
/// or if the two ends of a run differ on its length.
struct RaggedAllToAll {
  Group group;
  ElementType type = ElementType::F32;
  /// The elements of a row, and the rows that each buffer has room for.
  int64_t width = 1, inputRows = 0, outputRows = 0;
  int64_t runs = 1;
  /// Exchanges the two orders.
  bool back = false;
  /// Whether both lists of lengths hold what they did when an earlier step of
  /// the call had them, in either role.
  bool known = false;
  BufferRef input, output;
  /// Each is i32 [position, run].
  BufferRef sent, received;
  /// As those of a Collective.
  std::optional<int64_t> event;
  std::string location;
};

/// Waits for the collective or transfer that last named `event`.
struct Wait {
  int64_t event = 0;
};

/// The buffers do not overlap.
struct Copy {
  BufferRef source, target;
  int64_t bytes = 0;
  /// If so, it does nothing while the status word is set.
  bool guarded = false;
};

/// Ends the call on every rank if any rank's status word is set. One between
/// the checks and the updates keeps a failed call from changing the state. The
/// end of the schedule acts as one.
struct Guard {
  /// If so, it only gives all ranks the same status word, and the call goes on
  /// to its end before it fails. Later steps check nothing, and leave the state
  /// alone if the word is set. It must be each schedule's only guard.
  bool onDevice = false;
};

/// A Send or a Recv over the stage axis. Messages between two ranks arrive in
/// the order in which they are sent.
struct Message {
  Exchange exchange;
  BufferRef buffer;
};

/// Starts all its messages, and ends when each has met its other end. No buffer
/// that it receives into overlaps another of its buffers.
struct Transfer {
  std::vector<Message> messages;
  /// As that of a Collective.
  std::optional<int64_t> event;
};

struct Step;

/// Chooses by a byte in device memory. All ranks that share a collective inside
/// must hold the same byte.
struct Branch {
  BufferRef condition;
  std::vector<Step> thenSteps, elseSteps;
};

/// Runs the body with the counter at begin, begin + step, ... below end.
struct Loop {
  int64_t begin = 0, end = 0, step = 1;
  std::vector<Step> body;
};

/// A stage's work on the microbatches. Forward and backward passes alternate;
/// stages.h gives the order.
struct Pipeline {
  struct Pass {
    std::vector<Message> receives;
    std::vector<Step> steps;
    std::vector<Message> sends;
  };

  int64_t microbatches = 1;
  /// The backward pass of microbatch i follows the forward pass of i + lead.
  int64_t lead = 0;
  Pass forward, backward;
  /// Whether the messages' buffers have slots to spare. A pass's receives may
  /// then start before its run on the previous microbatch, and its sends may
  /// last until its run on the next one has ended.
  bool overlaps = false;
  /// Work that no other stage waits for, so it has no messages. That on
  /// microbatch i follows the backward pass of i + lag. It may run before that
  /// pass's sends, and leaves their buffers alone.
  Pass deferred;
  int64_t lag = 0;

  std::array<const Pass *, 3> passes() const {
    return {&forward, &backward, &deferred};
  }
};

struct Step {
  std::variant<Launch, MatMul, Call, Collective, Wait, Copy, Guard, Branch,
               Loop, Transfer, Pipeline, RaggedAllToAll>
      action;
};

bool isDeviceGuard(const Step &step);

/// "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute",
/// "send" or "recv".
std::string_view toString(CollectiveKind kind);
std::string_view toString(Reduction reduction);

/// "all_reduce over {model} at model.py:12", or "send to {stage}=1 at ...".
std::string toString(const Exchange &exchange);
std::string toString(const RaggedAllToAll &exchange);

/// Fails unless `receive` expects the elements that `send` has.
Status checkEnds(const Exchange &send, const Exchange &receive);

/// The rank from which `rank` receives in a Permute, and that to which it
/// sends, if there is one.
std::optional<int64_t> permuteSource(const Exchange &exchange, int64_t rank);
std::optional<int64_t> permuteTarget(const Exchange &exchange, int64_t rank);

} // namespace shardwright::runtime

#endif // SHARDWRIGHT_RUNTIME_BUNDLE_SCHEDULE_H
