#include "shardwright/passes/emit/signature.h"

#include "mlir/IR/TypeUtilities.h"
#include "shardwright/dialects/spmd/ops.h"
#include "shardwright/dialects/spmd/signature.h"
#include "llvm/ADT/StringSwitch.h"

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

static FailureOr<runtime::Tensor> describe(func::FuncOp function, Type type,
                                           DictionaryAttr attrs,
                                           const Twine &defaultName) {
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
  tensor.type = *elementType;
  std::optional<runtime::Role> role =
      getRole(attrs.getAs<StringAttr>(spmd::kRoleAttr));
  if (!role)
    return refuse() << "has the unknown role " << attrs.get(spmd::kRoleAttr);
  tensor.role = *role;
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
      if (!axis.getSerial())
        described.push_back({axis.getName().str(), axis.getSize()});
  return success();
}

FailureOr<std::vector<int64_t>> describeSignature(func::FuncOp function,
                                                  runtime::Manifest &manifest) {
  if (failed(
          describeMesh(function->getParentOfType<ModuleOp>(), manifest.mesh)))
    return failure();
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    FailureOr<runtime::Tensor> tensor = describe(
        function, type, function.getArgAttrDict(index), "arg" + Twine(index));
    if (failed(tensor))
      return failure();
    manifest.tensors.push_back(*tensor);
  }

  std::vector<int64_t> places;
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    if (auto argument = dyn_cast<BlockArgument>(
            function.front().back().getOperand(index))) {
      runtime::Tensor &updated = manifest.tensors[argument.getArgNumber()];
      if (!updated.isPersistent())
        return function.emitError("'")
               << updated.name
               << "' is an input, so no result may update it; give it a role";
      updated.updated = true;
      places.push_back(argument.getArgNumber());
      continue;
    }
    FailureOr<runtime::Tensor> tensor =
        describe(function, type, function.getResultAttrDict(index),
                 "result" + Twine(index));
    if (failed(tensor))
      return failure();
    tensor->role = runtime::Role::Result;
    places.push_back(std::ssize(manifest.tensors));
    manifest.tensors.push_back(*tensor);
  }
  return places;
}

} // namespace shardwright::emit
