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

inline Status check_storage(const MNN::Tensor& tensor, const char* name) {
  if (format(tensor) != MNN::MNN_DATA_FORMAT_NCHW && format(tensor) != MNN::MNN_DATA_FORMAT_NHWC) {
    return error(StatusCode::invalid_argument, name, ": must be dense, but has the format ",
                 MNN::EnumNameMNN_DATA_FORMAT(format(tensor)), "; convert it to NCHW first");
  }
  const auto* const details = MNN::TensorUtils::getDescribe(&tensor);
  if (!details->quantAttr || !details->applyQuant) return {};
  return error(StatusCode::invalid_argument, name, ": must not be quantised");
}

inline std::span<std::byte> bytes_of(const MNN::Tensor& tensor) {
  auto bytes = static_cast<std::size_t>(tensor.getType().bytes());
  for (int i = 0; i < tensor.dimensions(); ++i) bytes *= static_cast<std::size_t>(tensor.length(i));
  return {tensor.host<std::byte>(), bytes};
}

inline node::Tensor tensor_of(const MNN::Tensor* tensor) {
  if (tensor == nullptr) return {};
  const halide_type_t type = tensor->getType();
  const std::vector<int> shape = tensor->shape();
  return {type == halide_type_of<float>()          ? node::Element::float32
          : type == halide_type_of<std::int32_t>() ? node::Element::int32
                                                   : node::Element::other,
          {shape.begin(), shape.end()},
          bytes_of(*tensor)};
}

}  // namespace dcnops::detail::in_mnn
