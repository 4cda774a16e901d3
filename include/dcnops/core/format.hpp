// Tensors whose type and layout are known only at run time.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "dcnops/core/isa.hpp"
#include "dcnops/core/tensors.hpp"

namespace dcnops {

enum class Type { float32, float16 };

template <class T>
inline constexpr Type type_of =
    std::is_same_v<std::remove_const_t<T>, half> ? Type::float16 : Type::float32;

/// How one tensor's elements are stored. `channel_block` is as in View.
struct Format {
  Type type = Type::float32;
  Layout layout = Layout::nchw;
  int channel_block = 1;

  DCNOPS_INLINE constexpr bool operator==(const Format&) const noexcept = default;
};

/// A View on bytes. Its strides still count elements. A sequence is an NHWC image of one row, with
/// the shape (n, c, 1, length).
template <class Byte>
struct AnyView {
  std::span<Byte> data{};
  Format format{};
  Shape shape{};
  Strides strides{};
};

using AnyInput = AnyView<const std::byte>;
using AnyOutput = AnyView<std::byte>;

template <class T, Layout L>
DCNOPS_INLINE auto any_view(const View<T, L>& view) noexcept {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return AnyView<Byte>{{reinterpret_cast<Byte*>(view.data.data()), view.data.size_bytes()},
                       {type_of<T>, L, view.channel_block},
                       view.shape,
                       view.strides};
}

template <class T>
DCNOPS_INLINE auto any_view(const SequenceView<T>& view) noexcept {
  const SequenceStrides& s = view.strides;
  return any_view(
      View<T, Layout::nhwc>{view.data,
                            {view.shape.n, view.shape.c, 1, view.shape.length},
                            s.n == 0 && s.length == 0 ? Strides{} : Strides{s.n, 1, 1, s.length}});
}

/// What the typed `make_` functions take as template arguments, and the cap on instruction sets.
struct Options {
  Format input{};
  Border border = Border::zero;
  Isa max_isa = Isa::widest;
};

/// A convolution's weights and its bias, which may be empty.
struct AnyWeights {
  std::span<const std::byte> weights{}, bias{};
  Type type = Type::float32;
};

template <Scalar T>
DCNOPS_INLINE AnyWeights any_weights(std::span<const T> weights, std::span<const T> bias) noexcept {
  return {std::as_bytes(weights), std::as_bytes(bias), type_of<T>};
}

// As their namesakes in tensors.hpp. The input has the operator's type and layout, and the output
// its type. All other types and layouts are free, and so is every channel block.

struct AnyDeformTensors {
  AnyInput input{}, offset{}, mask{};
  AnyOutput output{};
};

struct AnyModuleTensors {
  AnyInput input{};
  AnyOutput output{};
};

struct AnyDcnV4Tensors {
  AnyInput input{}, offset_mask{};
  AnyOutput output{};
};

struct AnyAttentionTensors {
  AnyInput value{};
  std::span<const Level> levels{};
  AnyInput locations{}, weights{};
  AnyOutput output{};
  AnyInput references{};
};

struct AnySampleTensors {
  AnyInput input{}, grid{};
  AnyOutput output{};
};

template <class T, Layout L, class OffsetT>
DCNOPS_INLINE AnyDeformTensors any_tensors(const DeformTensors<T, L, OffsetT>& t) noexcept {
  return {any_view(t.input), any_view(t.offset), any_view(t.mask), any_view(t.output)};
}

template <class T, Layout L>
DCNOPS_INLINE AnyModuleTensors any_tensors(const ModuleTensors<T, L>& t) noexcept {
  return {any_view(t.input), any_view(t.output)};
}

template <class T, Layout L, class OffsetT>
DCNOPS_INLINE AnyDcnV4Tensors any_tensors(const DcnV4Tensors<T, L, OffsetT>& t) noexcept {
  return {any_view(t.input), any_view(t.offset_mask), any_view(t.output)};
}

template <class T, class OffsetT>
DCNOPS_INLINE AnyAttentionTensors any_tensors(const AttentionTensors<T, OffsetT>& t) noexcept {
  return {any_view(t.value),   t.levels,           any_view(t.locations),
          any_view(t.weights), any_view(t.output), any_view(t.references)};
}

template <class T, Layout L, class OffsetT>
DCNOPS_INLINE AnySampleTensors any_tensors(const SampleTensors<T, L, OffsetT>& t) noexcept {
  return {any_view(t.input), any_view(t.grid), any_view(t.output)};
}

}  // namespace dcnops
