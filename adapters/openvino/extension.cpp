// What ov::Core::add_extension finds: our operation, and its readers for ONNX files.
#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/frontend/onnx/extension/conversion.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/hswish.hpp>
#include <openvino/op/swish.hpp>
#include <string_view>

#include "dcnops/detail/node/names.hpp"
#include "dcnops/detail/node/written.hpp"
#include "operation.hpp"
#include "precision.hpp"

namespace dcnops::openvino {
namespace {

namespace node = detail::node;

node::Value value_of(const ov::Any& any) {
  if (any.is<std::int64_t>()) return node::Ints{any.as<std::int64_t>()};
  if (any.is<node::Ints>()) return any.as<node::Ints>();
  if (any.is<float>() || any.is<double>()) return any.as<float>();
  if (any.is<std::string>()) return any.as<std::string>();
  return {};
}

ov::OutputVector swish(const ov::Output<ov::Node>& x, float alpha) {
  const auto factor = ov::op::v0::Constant::create(x.get_element_type(), {}, {alpha});
  return std::make_shared<ov::op::v4::Swish>(x, factor)->outputs();
}

ov::OutputVector convert(const ov::frontend::NodeContext& context) {
  node::Written attributes;
  for (const char* name : node::known_names) {
    if (context.has_attribute(name))
      attributes[name] = value_of(context.get_attribute_as_any(name));
  }
  ov::OutputVector inputs(context.get_input_size());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = context.get_input(static_cast<int>(i));
  // The frontend's stand-in for an input that is named "".
  if (!inputs.empty() && inputs.back().get_node()->get_type_name() == std::string_view("NullNode"))
    inputs.pop_back();
  const Description description{context.get_name(), context.get_op_type(),
                                node::write_attributes(attributes)};
  const auto operation = std::make_shared<Operation>(inputs, description);  // which checks the node
  // OpenVINO fuses its own activations into the layer before them.
  if (description.kind == "HardSwish")
    return std::make_shared<ov::op::v4::HSwish>(inputs[0])->outputs();
  const auto* const alpha =
      std::get_if<float>(&attributes.try_emplace("alpha", 1.0F).first->second);
  if (description.kind == "Swish" && alpha != nullptr) return swish(inputs[0], *alpha);
  keep_precise(*operation);
  return operation->outputs();
}

std::vector<ov::Extension::Ptr> extensions() {
  std::vector<ov::Extension::Ptr> all{std::make_shared<ov::OpExtension<Operation>>()};
  for (std::size_t i = 0; const char* const kind = dcnops_node_kind(i); ++i) {
    all.push_back(
        std::make_shared<ov::frontend::onnx::ConversionExtension>(kind, "custom.op.dcn", convert));
  }
  return all;
}

}  // namespace
}  // namespace dcnops::openvino

OPENVINO_CREATE_EXTENSIONS(dcnops::openvino::extensions())
