#include "shardwright/passes/codegen/fuse/builtins.h"

#include "shardwright/passes/codegen/fuse/lowering.h"

using namespace mlir;

namespace shardwright::fuse {

/// Whether each run of the last dimension starts at a multiple of 16 bytes.
static bool isAligned(const NamedView &view) {
  const Layout &layout = view.place.layout;
  int64_t step = 16 / exec::getElementBytes(view.type.getElementType());
  bool aligned = layout.offset % step == 0;
  for (auto [scalar, factor] : layout.terms)
    aligned &= factor % step == 0;
  for (int64_t dim = 0; dim + 1 < view.type.getRank(); ++dim)
    aligned &=
        view.type.getDimSize(dim) == 1 || layout.strides[dim] % step == 0;
  return aligned;
}

void buildBuiltin(OpBuilder &builder, Location location, StringRef kind,
                  const Place &place, ArrayRef<NamedView> read,
                  ArrayRef<NamedView> written) {
  SmallVector<Value> inputs, outputs, offsets;
  SmallVector<Attribute> views;
  auto describe = [&](const NamedView &view, size_t operand) {
    offsets.push_back(buildOffset(builder, location, view.place.layout));
    views.push_back(exec::View{view.name, static_cast<int64_t>(operand),
                               view.type, view.place.layout.strides,
                               isAligned(view)}
                        .toAttribute());
  };
  for (const NamedView &view : read) {
    describe(view, inputs.size());
    inputs.push_back(view.place.buffer->value);
  }
  // Pieces of one concatenation are one output.
  DenseMap<Buffer *, size_t> outputOf;
  for (const NamedView &view : written) {
    size_t output = outputOf.lookup_or(view.place.init, outputs.size());
    if (output == outputs.size())
      outputs.push_back(buildInit(view.place, builder, location));
    outputOf[view.place.buffer] = output;
    describe(view, inputs.size() + output);
  }
  auto builtin = builder.create<exec::BuiltinOp>(
      location, ValueRange(outputs).getTypes(), builder.getStringAttr(kind),
      inputs, outputs, builder.getArrayAttr(views), offsets, place.scalars,
      place.given);
  for (auto [buffer, output] : outputOf)
    buffer->value = builtin.getResult(output);
}

bool hasAdjacentColumns(const Layout &layout, Value value) {
  return nn::getShape(value).back() == 1 || layout.strides.back() == 1;
}

} // namespace shardwright::fuse
