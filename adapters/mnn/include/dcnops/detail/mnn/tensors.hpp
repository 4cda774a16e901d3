// MNN's tensors as views.
#pragma once

#include <MNN/Tensor.hpp>
#include <core/TensorUtils.hpp>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "dcnops/detail/base/error.hpp"

namespace dcnops::detail::in_mnn {

using Tensors = std::vector<MNN::Tensor*>;

/// Tensor::getDimensionType does not tell NC4HW4 from NCHW.
inline MNN::MNN_DATA_FORMAT& format(const MNN::Tensor& tensor) {
  return MNN::TensorUtils::getDescribe(&tensor)->dimensionFormat;
}

struct Input {
  const char* name;
  int min_rank, max_rank;
  bool is_integer = false;
};

inline Status check_storage(const MNN::Tensor& tensor, const char* name, bool is_integer = false) {
  if (format(tensor) != MNN::MNN_DATA_FORMAT_NCHW && format(tensor) != MNN::MNN_DATA_FORMAT_NHWC) {
    return error(StatusCode::invalid_argument, name, ": must be dense, but has the format ",
                 MNN::EnumNameMNN_DATA_FORMAT(format(tensor)), "; convert it to NCHW first");
  }
  const auto* const details = MNN::TensorUtils::getDescribe(&tensor);
  const halide_type_t type = is_integer ? halide_type_of<std::int32_t>() : halide_type_of<float>();
  if (tensor.getType() == type && !(details->quantAttr && details->applyQuant)) return {};
  return error(StatusCode::invalid_argument, name, ": must hold ",
               is_integer ? "int32" : "unquantised float32");
}

/// The last `optional` of `expected` may be missing.
inline Status check_inputs(const Tensors& inputs, std::span<const Input> expected,
                           std::size_t optional = 0) {
  if (inputs.size() > expected.size() || inputs.size() + optional < expected.size()) {
    return error(StatusCode::invalid_argument, "inputs: there must be ", expected.size() - optional,
                 optional > 0 ? " or one more" : "", ", but there are ", inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, min_rank, max_rank, is_integer] = expected[i];
    if (inputs[i] == nullptr) return error(StatusCode::invalid_argument, name, ": is missing");
    DCNOPS_TRY(check_storage(*inputs[i], name, is_integer));
    const int rank = inputs[i]->dimensions();
    if (rank < min_rank || rank > max_rank) {
      return error(StatusCode::shape_mismatch, name, ": must have ",
                   min_rank == max_rank ? ""
                   : rank < min_rank    ? "at least "
                                        : "at most ",
                   rank < min_rank ? min_rank : max_rank, " dimensions, but has ", rank);
    }
  }
  return {};
}

/// A graph from ONNX calls every tensor NCHW, so only the other mismatch can be noticed.
inline Status check_layout(const MNN::Tensor& image, Layout layout) {
  if (layout == Layout::nhwc || format(image) != MNN::MNN_DATA_FORMAT_NHWC) return {};
  return error(StatusCode::invalid_argument, "X: has the format NHWC, but the layout is nchw");
}

/// The product of the extents from `first` on.
inline std::int64_t extent_from(const MNN::Tensor& tensor, int first) {
  std::int64_t product = 1;
  for (int i = first; i < tensor.dimensions(); ++i) product *= tensor.length(i);
  return product;
}

template <class T = const float>
std::span<T> elements(const MNN::Tensor& tensor) {
  return {tensor.host<T>(), static_cast<std::size_t>(extent_from(tensor, 0))};
}

inline Shape shape(const MNN::Tensor& t, Layout layout) {
  if (layout == Layout::nchw) return {t.length(0), t.length(1), t.length(2), t.length(3)};
  return {t.length(0), t.length(3), t.length(1), t.length(2)};
}

/// A plan's extents are below 2^24, so they fit an int.
inline std::vector<int> extents(std::initializer_list<std::int64_t> sizes) {
  return {sizes.begin(), sizes.end()};
}

inline std::vector<int> extents(const Shape& s, Layout layout) {
  return layout == Layout::nchw ? extents({s.n, s.c, s.h, s.w}) : extents({s.n, s.h, s.w, s.c});
}

template <Layout L, class T = const float>
View<T, L> view(const MNN::Tensor& tensor) {
  return {elements<T>(tensor), shape(tensor, L)};
}

inline SequenceShape sequence_shape(const MNN::Tensor& tensor) {
  return {tensor.length(0), tensor.length(1), extent_from(tensor, 2)};
}

template <class T = const float>
SequenceView<T> sequence_view(const MNN::Tensor& tensor) {
  return {elements<T>(tensor), sequence_shape(tensor)};
}

}  // namespace dcnops::detail::in_mnn
