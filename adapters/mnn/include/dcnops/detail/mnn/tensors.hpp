// MNN's tensors as those of the node rules.
#pragma once

#include <MNN/Tensor.hpp>
#include <core/TensorUtils.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dcnops/detail/node/tensor.hpp"

namespace dcnops::detail::in_mnn {

/// Tensor::getDimensionType does not tell NC4HW4 from NCHW.
inline MNN::MNN_DATA_FORMAT& format(const MNN::Tensor& tensor) {
  return MNN::TensorUtils::getDescribe(&tensor)->dimensionFormat;
}

inline bool is_constant(const MNN::Tensor& tensor) {
  return MNN::TensorUtils::getDescribe(&tensor)->usage == MNN::TensorUsage::CONSTANT;
}

/// How a backend keeps tensors that call themselves float, and NC4HW4.
struct Storage {
  node::Element floats = node::Element::float32;
  int channel_block = 4;
};

inline Status check_storage(const MNN::Tensor& tensor, const char* name) {
  if (format(tensor) > MNN::MNN_DATA_FORMAT_NC4HW4) {
    return error(StatusCode::invalid_argument, name,
                 ": must be NCHW, NHWC or NC4HW4, but has the format ",
                 MNN::EnumNameMNN_DATA_FORMAT(format(tensor)));
  }
  const auto* const details = MNN::TensorUtils::getDescribe(&tensor);
  if (!details->quantAttr || !details->applyQuant) return {};
  return error(StatusCode::invalid_argument, name, ": must not be quantised");
}

inline node::Tensor tensor_of(const MNN::Tensor* tensor, const Storage& storage) {
  if (tensor == nullptr) return {};
  const halide_type_t type = tensor->getType();
  const node::Element element = type == halide_type_of<float>()          ? storage.floats
                                : type == halide_type_of<std::int32_t>() ? node::Element::int32
                                                                         : node::Element::other;
  const std::vector<int> shape = tensor->shape();
  const bool blocked = format(*tensor) == MNN::MNN_DATA_FORMAT_NC4HW4 && shape.size() > 1;
  const int block = blocked ? storage.channel_block : 1;
  auto bytes = static_cast<std::size_t>(element == node::Element::float16 ? 2 : type.bytes());
  for (std::size_t i = 0; i < shape.size(); ++i)
    bytes *= round_up(to_size(shape[i]), to_size(i == 1 ? block : 1));
  return {.element = element,
          .extents = {shape.begin(), shape.end()},
          .data = {tensor->host<std::byte>(), bytes},
          .channel_block = block};
}

}  // namespace dcnops::detail::in_mnn
