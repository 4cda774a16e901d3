#include "operation.hpp"

#include <algorithm>
#include <cstring>
#include <openvino/core/parallel.hpp>
#include <openvino/op/constant.hpp>
#include <utility>

#include "dcnops/core/executor.hpp"
#include "precision.hpp"

namespace dcnops::openvino {
namespace {

using Extents = std::vector<std::int64_t>;

dcnops_node_element element_of(const ov::element::Type& type) {
  using Element = dcnops_node_element;
  return type == ov::element::f32   ? Element::float32
         : type == ov::element::f16 ? Element::float16
         : type == ov::element::i32 ? Element::int32
         : type == ov::element::i64 ? Element::int64
                                    : Element::other;
}

/// In IR files and in OpenVINO's cache, a constant may start at any byte.
ov::Tensor aligned(const ov::Tensor& tensor) {
  const void* const data = tensor.data();
  if (reinterpret_cast<std::uintptr_t>(data) % tensor.get_element_type().size() == 0) return tensor;
  ov::Tensor copy(tensor.get_element_type(), tensor.get_shape());
  std::memcpy(copy.data(), data, tensor.get_byte_size());
  return copy;
}

/// The result refers to `extents`, which this fills.
dcnops_node_tensor tensor_of(const ov::Tensor& tensor, Extents& extents) {
  extents.assign(tensor.get_shape().begin(), tensor.get_shape().end());
  const void* const data = tensor.data();
  return {element_of(tensor.get_element_type()), extents.size(), extents.data(),
          const_cast<void*>(data), tensor.get_byte_size()};
}

/// A shape of unknown rank stands as one unknown extent, from which the rules conclude nothing.
dcnops_node_tensor outline_of(const ov::Output<ov::Node>& value, Extents& extents) {
  const ov::PartialShape& shape = value.get_partial_shape();
  if (shape.rank().is_dynamic()) extents = {-1};
  for (const ov::Dimension& each : shape)
    extents.push_back(each.is_static() ? each.get_length() : -1);
  return {element_of(value.get_element_type()), extents.size(), extents.data(), nullptr, 0};
}

/// On the threads of the stream that runs the request.
int fork_join(void* /*user*/, int count, dcnops_task* task, void* context) {
  ov::parallel_for(count, [=](int index) { task(context, index); });
  return 0;
}

}  // namespace

Operation::Operation(const ov::OutputVector& inputs, Description description)
    : Op(inputs), description_(std::move(description)) {
  constructor_validate_and_infer_types();
}

bool Operation::visit_attributes(ov::AttributeVisitor& visitor) {
  visitor.on_attribute("layer", description_.layer);
  visitor.on_attribute("kind", description_.kind);
  visitor.on_attribute("attributes", description_.attributes);
  return true;
}

// OpenVINO calls this whenever an input is replaced, so a new node never has stale weights, and
// what OpenVINO has fused is marked again.
void Operation::validate_and_infer_types() {
  keep_coordinates_precise(*this);
  std::vector<Extents> shapes(get_input_size());
  std::vector<dcnops_node_tensor> inputs;
  std::uint32_t constants = 0;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (ov::is_type<ov::op::v0::Constant>(get_input_node_ptr(i)) && i < 32) constants |= 1U << i;
    inputs.push_back(outline_of(input_value(i), shapes[i]));
  }
  dcnops_node* made = nullptr;
  dcnops_error error;
  const char* const attributes = description_.attributes.c_str();
  check(dcnops_node_create(description_.kind.c_str(), attributes, constants, &made, &error), error);
  node_.reset(made, dcnops_node_destroy);
  const Extents extents = infer(inputs);
  // Only an activation has an output of rank 1, and its shape is the input's, even of unknown rank.
  set_output_type(0, get_input_element_type(0),
                  extents.size() == 1 ? get_input_partial_shape(0) : ov::PartialShape(extents));
}

std::shared_ptr<ov::Node> Operation::clone_with_new_inputs(const ov::OutputVector& inputs) const {
  // OpenVINO compiles a clone, which gets this node's marks. Any sooner is too soon: the reader of
  // IR files adds the stored marks to a node that it has made, and refuses a second.
  std::call_once(marked_, [this] { keep_precise(*const_cast<Operation*>(this)); });
  return std::make_shared<Operation>(inputs, description_);
}

// After OpenVINO has fused elementwise layers, this is the only call that reaches us.
bool Operation::can_constant_fold(const ov::OutputVector& inputs) const {
  keep_coordinates_precise(*this);
  return Op::can_constant_fold(inputs);
}

bool Operation::evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const {
  ov::TensorVector held(inputs.size());
  std::transform(inputs.begin(), inputs.end(), held.begin(), aligned);
  std::vector<Extents> shapes(inputs.size());
  std::vector<dcnops_node_tensor> tensors(inputs.size());
  std::transform(held.begin(), held.end(), shapes.begin(), tensors.begin(), tensor_of);
  Extents extents = infer(tensors);
  outputs[0].set_shape({extents.begin(), extents.end()});
  const dcnops_node_tensor output = tensor_of(outputs[0], extents);
  const int tasks = std::min(parallel_get_max_threads(), Executor::max_tasks);
  const dcnops_threads threads{sizeof(threads), tasks, fork_join, nullptr};
  dcnops_error error;
  check(dcnops_node_run(node_.get(), tensors.data(), tensors.size(), &output, &threads, &error),
        error);
  return true;
}

Extents Operation::infer(const std::vector<dcnops_node_tensor>& inputs) const {
  std::size_t rank = 4 + (inputs.empty() ? 0 : inputs[0].rank);
  Extents extents(rank);
  dcnops_error error;
  check(dcnops_node_infer(node_.get(), inputs.data(), inputs.size(), &rank, extents.data(), &error),
        error);
  extents.resize(rank);
  return extents;
}

void Operation::check(dcnops_status status, const dcnops_error& error) const {
  if (status != DCNOPS_OK)
    OPENVINO_THROW("dcnops: ", description_.kind, " '", description_.layer, "': ", error.message);
}

}  // namespace dcnops::openvino
