// ncnn's Mats as views, with their padded channels left in place.
#pragma once

#include <cpu.h>
#include <layer.h>
#include <mat.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "dcnops/detail/ncnn/storage.hpp"

namespace dcnops::detail::in_ncnn {

/// A Net casts what a layer does not take, unless the caller feeds it something that it cannot.
inline Status check_type(const ncnn::Mat& mat, std::size_t index, bool may_be_half) {
  if (mat.elembits() == 32 || (mat.elembits() == 16 && may_be_half)) return {};
  return error(StatusCode::invalid_argument, "input ", index, ": must be float32",
               may_be_half ? " or float16" : "", ", but has ", mat.elembits(), " bits");
}

inline Status check_inputs(const ncnn::Layer& layer, std::span<const ncnn::Mat> inputs,
                           std::size_t least, std::size_t most, const char* names, int max_dims) {
  if (inputs.size() < least || inputs.size() > most) {
    return error(StatusCode::invalid_argument, "inputs: must be ", names, ", but there are ",
                 inputs.size());
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ncnn::Mat& mat = inputs[index];
    if (mat.empty()) return error(StatusCode::invalid_argument, "input ", index, ": is empty");
    DCNOPS_TRY(check_type(mat, index, layer.support_fp16_storage));
    if (mat.elempack != 1 && !layer.support_packing) {
      return error(StatusCode::invalid_argument, "input ", index,
                   ": must be unpacked, but has elempack ", mat.elempack);
    }
    if (mat.dims < 2 || mat.dims > max_dims) {
      return error(StatusCode::shape_mismatch, "input ", index, ": must have 2 to ", max_dims,
                   " dimensions, but has ", mat.dims);
    }
  }
  return {};
}

inline Type element_type(const ncnn::Mat& mat) {
  return mat.elembits() == 16 ? Type::float16 : Type::float32;
}

inline std::span<std::byte> bytes_of(const ncnn::Mat& mat) {
  return {static_cast<std::byte*>(mat.data), mat.total() * mat.elemsize};
}

/// Channels-last data fills a Mat's (c, h, w) with its (h, w, c).
template <Layout L, class Byte = const std::byte>
AnyView<Byte> view(const ncnn::Mat& mat) {
  const Format format{element_type(mat), L, mat.elempack};
  const std::int64_t pack = mat.elempack;
  const auto step = static_cast<std::int64_t>(mat.cstep) * pack;
  if constexpr (L == Layout::nchw) {
    return {bytes_of(mat),
            format,
            {1, mat.c * pack, mat.h, mat.w},
            {step * mat.c, step, mat.w * pack, 1}};
  } else {
    return {bytes_of(mat), format, {1, mat.w, mat.c, mat.h}, {step * mat.c, 1, step, mat.w}};
  }
}

/// A Mat's outermost axis counts the tokens, and the others are each token's channels.
template <class T = const float>
SequenceView<T> sequence_view(const ncnn::Mat& mat) {
  const std::span<T> data{static_cast<T*>(mat.data), mat.total()};
  if (mat.dims == 2) return {data, {1, mat.h, mat.w}};
  const auto step = static_cast<std::int64_t>(mat.cstep);
  return {data, {1, mat.c, std::int64_t{mat.d} * mat.h * mat.w}, {step * mat.c, step}};
}

/// A Mat of two dimensions is one channel whose rows are packed, which no view describes.
inline Status unpack_rows(ncnn::Mat& mat, const ncnn::Option& opt) {
  if (mat.dims != 2 || mat.elempack == 1) return {};
  ncnn::Mat rows;
  ncnn::convert_packing(mat, rows, 1, opt);
  mat = rows;
  if (!mat.empty()) return {};
  return error(StatusCode::out_of_memory, "inputs: could not allocate an unpacked copy");
}

template <class Extents>
Status check_created(const ncnn::Mat& output, const Extents& shape) {
  if (!output.empty()) return {};
  return error(StatusCode::out_of_memory, "output: could not allocate the shape ", shape);
}

/// The packing that ncnn's own layers are likely to want next. A Net converts any other.
inline int packing(int channels, Type type, const ncnn::Option& opt) {
  if (!opt.use_packing_layout) return 1;
  if (type == Type::float16 && channels % 8 == 0 && opt.use_fp16_arithmetic) return 8;
  if (NCNN_AVX512 && channels % 16 == 0 && ncnn::cpu_support_x86_avx512() != 0) return 16;
  if (NCNN_AVX && channels % 8 == 0 && ncnn::cpu_support_x86_avx() != 0) return 8;
  return channels % 4 == 0 ? 4 : 1;
}

/// A plan's extents are below 2^24, so they fit an int.
template <Layout L>
Status create_output(ncnn::Mat& output, const Shape& shape, Type type, const ncnn::Option& opt) {
  const auto element = static_cast<std::size_t>(element_bytes(type));
  const auto c = static_cast<int>(shape.c);
  const auto h = static_cast<int>(shape.h);
  const auto w = static_cast<int>(shape.w);
  if constexpr (L == Layout::nchw) {
    const int pack = packing(c, type, opt);
    output.create(w, h, c / pack, element * static_cast<std::size_t>(pack), pack,
                  opt.blob_allocator);
  } else {
    output.create(c, w, h, element, opt.blob_allocator);
  }
  return check_created(output, shape);
}

}  // namespace dcnops::detail::in_ncnn
