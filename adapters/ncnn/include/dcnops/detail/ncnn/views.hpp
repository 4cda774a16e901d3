// ncnn's Mats as views, with their padded channels left in place.
#pragma once

#include <cpu.h>
#include <mat.h>

#include <cstdint>
#include <span>

#include "dcnops/core/view.hpp"
#include "dcnops/detail/base/error.hpp"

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
  return {static_cast<T*>(mat.data), mat.total() * static_cast<std::size_t>(mat.elempack)};
}

/// Channels-last data fills a Mat's (c, h, w) with its (h, w, c).
template <Layout L, class T = const float>
View<T, L> view(const ncnn::Mat& mat) {
  const std::int64_t pack = mat.elempack;
  const auto step = static_cast<std::int64_t>(mat.cstep) * pack;
  if constexpr (L == Layout::nchw) {
    return {elements<T>(mat),
            {1, mat.c * pack, mat.h, mat.w},
            {step * mat.c, step, mat.w * pack, 1},
            mat.elempack};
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

/// The packing that ncnn's own layers are likely to want next. A Net converts any other.
inline int packing(int channels, const ncnn::Option& opt) {
  if (!opt.use_packing_layout) return 1;
  if (NCNN_AVX512 && channels % 16 == 0 && ncnn::cpu_support_x86_avx512() != 0) return 16;
  if (NCNN_AVX && channels % 8 == 0 && ncnn::cpu_support_x86_avx() != 0) return 8;
  return channels % 4 == 0 ? 4 : 1;
}

/// A plan's extents are below 2^24, so they fit an int.
template <Layout L>
Status create_output(ncnn::Mat& output, const Shape& shape, const ncnn::Option& opt) {
  const auto c = static_cast<int>(shape.c);
  const auto h = static_cast<int>(shape.h);
  const auto w = static_cast<int>(shape.w);
  if constexpr (L == Layout::nchw) {
    const int pack = packing(c, opt);
    output.create(w, h, c / pack, sizeof(float) * static_cast<std::size_t>(pack), pack,
                  opt.blob_allocator);
  } else {
    output.create(c, w, h, sizeof(float), opt.blob_allocator);
  }
  return check_created(output, shape);
}

}  // namespace dcnops::detail::in_ncnn
