#include "shardwright/passes/codegen/bundle/signature.h"

#include "mlir/IR/TypeUtilities.h"
#include "shardwright/dialects/exec/program_ops.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "llvm/ADT/StringSwitch.h"

#include <map>

using namespace mlir;

namespace shardwright::emit {

std::optional<runtime::ElementType> getElementType(Type shapedType) {
  Type type = getElementTypeOrSelf(shapedType);
  if (type.isInteger(1))
    return runtime::ElementType::Bool;
  std::string name;
  llvm::raw_string_ostream(name) << type;
  return runtime::parseElementType(name);
}

runtime::Group getGroup(const spmd::Mesh &mesh, ArrayRef<spmd::AxisAttr> axes) {
  runtime::Group group;
  for (spmd::Axis axis : mesh.resolve(axes)) {
    std::string name = mesh.toString(axis);
    llvm::erase(name, '"');
    if (!mesh.isSerial(axis))
      group.push_back({mesh.getStride(axis), axis.size, name});
  }
  return group;
}

static std::optional<runtime::Role> getRole(StringAttr role) {
  return llvm::StringSwitch<std::optional<runtime::Role>>(
             role ? role.getValue() : StringRef(spmd::kInputRole))
      .Case(spmd::kInputRole, runtime::Role::Input)
      .Case(spmd::kParameterRole, runtime::Role::Parameter)
      .Case(spmd::kBufferRole, runtime::Role::Buffer)
      .Case(spmd::kStateRole, runtime::Role::State)
      .Default(std::nullopt);
}

/// Of size 1 unless the function is a stage.
static runtime::AxisRef getStageAxis(func::FuncOp function) {
  auto name = function->getAttrOfType<StringAttr>(exec::kStageAxisAttr);
  for (auto op : function->getBlock()->getOps<spmd::MeshOp>()) {
    spmd::Mesh mesh(FlatSymbolRefAttr::get(op), op.getMesh());
    if (name && function->hasAttr(exec::kStageAttr) && mesh.findAxis(name))
      return getGroup(mesh, spmd::AxisAttr::get(name)).front();
  }
  return {};
}

static FailureOr<runtime::Tensor> describe(func::FuncOp function, Type type,
                                           DictionaryAttr attrs,
                                           const Twine &defaultName,
                                           const runtime::AxisRef &stageAxis) {
  if (!attrs)
    attrs = DictionaryAttr::get(type.getContext());
  runtime::Tensor tensor;
  auto name = attrs.getAs<StringAttr>(spmd::kNameAttr);
  tensor.name = name ? name.str() : defaultName.str();
  auto refuse = [&] { return function.emitError("'") << tensor.name << "' "; };

  std::optional<runtime::ElementType> elementType = getElementType(type);
  if (!elementType)
    return refuse() << "has elements of " << getElementTypeOrSelf(type)
                    << ", which the runtime does not support";
  tensor.type = attrs.contains(spmd::kUnsignedAttr) ? runtime::ElementType::U8
                                                    : *elementType;
  std::optional<runtime::Role> role =
      getRole(attrs.getAs<StringAttr>(spmd::kRoleAttr));
  if (!role)
    return refuse() << "has the unknown role " << attrs.get(spmd::kRoleAttr);
  tensor.role = *role;
  if (auto holders = attrs.getAs<DenseI64ArrayAttr>(exec::kHoldersAttr)) {
    tensor.stages = holders.asArrayRef().vec();
    tensor.stageAxis = stageAxis;
  }
  tensor.frozen = attrs.contains(spmd::kFrozenAttr);
  if (auto aliases = attrs.getAs<ArrayAttr>(spmd::kAliasesAttr))
    for (Attribute alias : aliases)
      if (auto string = dyn_cast<StringAttr>(alias))
        tensor.aliases.push_back(string.str());
  if (auto init = attrs.getAs<FloatAttr>(spmd::kInitAttr))
    tensor.init = init.getValueAsDouble();
  if (auto init = attrs.getAs<IntegerAttr>(spmd::kInitAttr))
    tensor.init = init.getType().isInteger(1)
                      ? static_cast<int64_t>(init.getValue().getBoolValue())
                      : init.getValue().getSExtValue();

  ArrayRef<int64_t> local = cast<ShapedType>(type).getShape();
  auto global = attrs.getAs<DenseI64ArrayAttr>(spmd::kGlobalShapeAttr);
  tensor.shape = (global ? global.asArrayRef() : local).vec();
  if (auto user = attrs.getAs<DenseI64ArrayAttr>(spmd::kUserShapeAttr))
    tensor.userShape = user.asArrayRef().vec();
  if (auto parts = attrs.getAs<DenseI64ArrayAttr>(spmd::kUserPartsAttr))
    tensor.userParts = parts.asArrayRef().vec();
  if (auto sharding = attrs.getAs<spmd::ShardingAttr>(spmd::kShardingAttr)) {
    spmd::Mesh mesh = *spmd::Mesh::lookup(function, sharding.getMesh());
    for (spmd::DimShardingAttr dimension : sharding.getDims())
      tensor.sharding.push_back(getGroup(mesh, dimension.getAxes()));
  }
  tensor.sharding.resize(tensor.shape.size());
  if (runtime::localShape(tensor) != local.vec())
    return refuse() << "does not have the shape of its shard; run "
                       "--spmd-pipeline first";
  return tensor;
}

static LogicalResult describeMesh(ModuleOp module, runtime::Mesh &described) {
  auto meshes = llvm::to_vector(module.getOps<spmd::MeshOp>());
  if (meshes.size() > 1)
    return meshes[1].emitOpError("is a second mesh, and a bundle has one");
  for (spmd::MeshOp mesh : meshes)
    for (spmd::MeshAxisAttr axis : mesh.getMesh().getAxes())
      if (!axis.isSerial())
        described.push_back({axis.getName().str(), axis.getSize()});
  return success();
}

/// Adds the results of all functions, in the order of the program's.
static FailureOr<std::vector<std::vector<int64_t>>>
describeResults(ArrayRef<func::FuncOp> functions, runtime::Manifest &manifest) {
  std::vector<std::vector<int64_t>> places(functions.size());
  std::map<int64_t, std::pair<runtime::Tensor, int64_t *>> results;
  for (size_t stage = 0; stage < functions.size(); ++stage) {
    func::FuncOp function = functions[stage];
    places[stage].resize(function.getNumResults());
    for (auto [index, place] : llvm::enumerate(places[stage])) {
      Value value = function.front().back().getOperand(index);
      if (auto argument = dyn_cast<BlockArgument>(value)) {
        place = argument.getArgNumber();
        runtime::Tensor &updated = manifest.tensors[place];
        if (!updated.isPersistent())
          return function.emitError("'")
                 << updated.name
                 << "' is an input, so no result may update it; give it a role";
        updated.updated = true;
        continue;
      }
      FailureOr<runtime::Tensor> tensor =
          describe(function, value.getType(), function.getResultAttrDict(index),
                   "result" + Twine(index), manifest.stageAxis);
      if (failed(tensor))
        return failure();
      // A residual is state that each call writes anew.
      tensor->updated = tensor->role == runtime::Role::State;
      if (!tensor->updated)
        tensor->role = runtime::Role::Result;
      auto order = function.getResultAttrOfType<IntegerAttr>(
          index, exec::kResultIndexAttr);
      results[order ? order.getInt() : static_cast<int64_t>(index)] = {*tensor,
                                                                       &place};
    }
  }
  for (auto &[tensor, place] : llvm::make_second_range(results)) {
    *place = std::ssize(manifest.tensors);
    manifest.tensors.push_back(std::move(tensor));
  }
  return places;
}

FailureOr<std::vector<std::vector<int64_t>>>
describeSignature(ArrayRef<func::FuncOp> functions,
                  runtime::Manifest &manifest) {
  func::FuncOp function = functions.front();
  if (failed(
          describeMesh(function->getParentOfType<ModuleOp>(), manifest.mesh)))
    return failure();
  manifest.stageAxis = getStageAxis(function);
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    FailureOr<runtime::Tensor> tensor =
        describe(function, type, function.getArgAttrDict(index),
                 "arg" + Twine(index), manifest.stageAxis);
    if (failed(tensor))
      return failure();
    manifest.tensors.push_back(*tensor);
  }
  return describeResults(functions, manifest);
}

} // namespace shardwright::emit
