#include "shardwright/check/interpreter/ranks.h"

#include <algorithm>
#include <limits>

#include "shardwright/check/interpreter/scalar_ops.h"
#include "shardwright/dialects/spmd/ops.h"

using namespace mlir;

namespace shardwright::interpreter {

Tensor makeGarbage(Type elementType, ArrayRef<int64_t> shape) {
  Tensor tensor(elementType, shape);
  int64_t integer = kWildInteger;
  for (Scalar &element : tensor.elements) {
    element = tensor.isFloat()
                  ? Scalar::ofFloat(std::numeric_limits<double>::quiet_NaN())
                  : Scalar::ofInt(integer);
    integer = ~integer;
  }
  tensor.narrow();
  return tensor;
}

Ranks::Ranks(ModuleOp module) {
  auto meshes = module.getOps<spmd::MeshOp>();
  if (meshes.empty())
    return;
  for (spmd::MeshAxisAttr axis :
       llvm::reverse((*meshes.begin()).getMesh().getAxes())) {
    if (axis.isSerial())
      continue;
    digits[axis.getName()] = {count, axis.getSize()};
    count *= axis.getSize();
  }
}

Ranks::Digit Ranks::digit(spmd::AxisAttr axis) const {
  Digit whole = digits.at(axis.getName());
  if (axis.isWhole())
    return whole;
  int64_t rest = whole.size / (axis.getPreSize() * axis.getSubSize());
  return {whole.stride * rest, axis.getSubSize()};
}

int64_t Ranks::groupSize(ArrayRef<spmd::AxisAttr> axes) const {
  int64_t size = 1;
  for (spmd::AxisAttr axis : axes)
    size *= digit(axis).size;
  return size;
}

int64_t Ranks::position(int64_t rank, ArrayRef<spmd::AxisAttr> axes) const {
  int64_t position = 0;
  for (spmd::AxisAttr axis : axes)
    position = position * digit(axis).size + digit(axis).of(rank);
  return position;
}

int64_t Ranks::peer(int64_t rank, ArrayRef<spmd::AxisAttr> axes,
                    int64_t position) const {
  for (spmd::AxisAttr axis : llvm::reverse(axes)) {
    Digit place = digit(axis);
    rank += (position % place.size - place.of(rank)) * place.stride;
    position /= place.size;
  }
  return rank;
}

Index Ranks::Window::toGlobal(Index local) const {
  for (auto [position, start] : llvm::zip_equal(local, offset))
    position += start;
  return local;
}

Ranks::Window Ranks::window(int64_t rank, ArrayRef<int64_t> shape,
                            spmd::ShardingAttr sharding) const {
  Window window{Index(shape.size(), 0), Index(shape), Index(shape)};
  if (!sharding)
    return window;
  for (auto [dim, offset, extent, chunk] : llvm::zip_equal(
           sharding.getDims(), window.offset, window.extent, window.padded)) {
    for (spmd::AxisAttr axis : dim.getAxes()) {
      chunk = llvm::divideCeilSigned(chunk, digit(axis).size);
      int64_t skipped = digit(axis).of(rank) * chunk;
      offset += skipped;
      extent = std::clamp<int64_t>(extent - skipped, 0, chunk);
    }
  }
  return window;
}

Shards Ranks::split(const Tensor &whole, spmd::ShardingAttr sharding) const {
  Shards shards;
  for (int64_t rank = 0; rank < count; ++rank) {
    Window part = window(rank, whole.shape, sharding);
    Tensor &shard =
        shards.emplace_back(makeGarbage(whole.elementType, part.padded));
    forEachIndex(part.extent, [&](const Index &index) {
      shard[index] = whole[part.toGlobal(index)];
    });
  }
  return shards;
}

FailureOr<Tensor>
Ranks::join(const Shards &shards, ArrayRef<int64_t> shape,
            spmd::ShardingAttr sharding,
            function_ref<InFlightDiagnostic()> emitError) const {
  Tensor whole(shards.front().elementType, shape);
  for (int64_t rank = 0; rank < count; ++rank) {
    Window part = window(rank, shape, sharding);
    if (part.padded != shards[rank].shape)
      return emitError() << "has a local shape that its sharding does not give";
    forEachIndex(part.extent, [&](const Index &index) {
      whole[part.toGlobal(index)] = shards[rank][index];
    });
  }
  for (int64_t rank = 0; rank < count; ++rank) {
    Window part = window(rank, shape, sharding);
    bool agrees = true;
    forEachIndex(part.extent, [&](const Index &index) {
      agrees &= whole[part.toGlobal(index)] == shards[rank][index];
    });
    if (!agrees)
      return emitError() << "differs between rank " << rank
                         << " and a replica of it";
  }
  return whole;
}

} // namespace shardwright::interpreter
