// ncnn's Mats as views, with their padded channels left in place.
#pragma once

#include <mat.h>

#include <cstdint>
#include <span>

#include "dcnops/core/view.hpp"
#include "dcnops/detail/driver/error.hpp"

namespace dcnops::detail::in_ncnn {

/// A Net hands our layers unpacked floats, unless the caller feeds it something that it cannot
/// cast.
inline Status check_inputs(std::span<const ncnn::Mat> inputs, std::size_t least, std::size_t most,
                           const char* names, int max_dims) {
  if (inputs.size() < least || inputs.size() > most) {
    return error(StatusCode::invalid_argument, "inputs: must be ", names, ", but there are ",
                 inputs.size());
  }
  for (const ncnn::Mat& mat : inputs) {
    const auto index = &mat - inputs.data();
    if (mat.empty()) return error(StatusCode::invalid_argument, "input ", index, ": is empty");
    if (mat.elemsize != sizeof(float) || mat.elempack != 1) {
      return error(StatusCode::invalid_argument, "input ", index,
                   ": must be unpacked float32, but has elemsize ", mat.elemsize, " and elempack ",
                   mat.elempack);
    }
    if (mat.dims < 2 || mat.dims > max_dims) {
      return error(StatusCode::shape_mismatch, "input ", index, ": must have 2 to ", max_dims,
                   " dimensions, but has ", mat.dims);
    }
  }
  return {};
}

template <class T>
std::span<T> elements(const ncnn::Mat& mat) {
  return {static_cast<T*>(mat.data), mat.total()};
}

/// Channels-last data fills a Mat's (c, h, w) with its (h, w, c).
template <Layout L, class T = const float>
View<T, L> view(const ncnn::Mat& mat) {
  const auto step = static_cast<std::int64_t>(mat.cstep);
  if constexpr (L == Layout::nchw) {
    return {elements<T>(mat), {1, mat.c, mat.h, mat.w}, {step * mat.c, step, mat.w, 1}};
  } else {
    return {elements<T>(mat), {1, mat.w, mat.c, mat.h}, {step * mat.c, 1, step, mat.w}};
  }
}

/// A Mat's outermost axis counts the tokens, and the others are each token's channels.
template <class T = const float>
SequenceView<T> sequence_view(const ncnn::Mat& mat) {
  if (mat.dims == 2) return {elements<T>(mat), {1, mat.h, mat.w}};
  const auto step = static_cast<std::int64_t>(mat.cstep);
  return {elements<T>(mat), {1, mat.c, std::int64_t{mat.d} * mat.h * mat.w}, {step * mat.c, step}};
}

template <class Extents>
Status check_created(const ncnn::Mat& output, const Extents& shape) {
  if (!output.empty()) return {};
  return error(StatusCode::out_of_memory, "output: could not allocate the shape ", shape);
}

/// A plan's extents are below 2^24, so they fit an int.
template <Layout L>
Status create_output(ncnn::Mat& output, const Shape& shape, ncnn::Allocator* allocator) {
  const auto c = static_cast<int>(shape.c);
  const auto h = static_cast<int>(shape.h);
  const auto w = static_cast<int>(shape.w);
  if constexpr (L == Layout::nchw) {
    output.create(w, h, c, sizeof(float), allocator);
  } else {
    output.create(c, w, h, sizeof(float), allocator);
  }
  return check_created(output, shape);
}

}  // namespace dcnops::detail::in_ncnn
