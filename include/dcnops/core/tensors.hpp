// The tensors of each operator. Shapes are written in logical order, (n, c, h, w).
#pragma once

#include <span>

#include "dcnops/core/half.hpp"
#include "dcnops/core/params.hpp"
#include "dcnops/core/view.hpp"

namespace dcnops {

/// DCNv1, DCNv2 and DCNv3, with G offset groups of P sampling points.
template <Scalar T, Layout L, OffsetFor<T> OffsetT = T>
struct DeformTensors {
  View<const T, L> input{};
  View<const OffsetT, L> offset{};  ///< (n, 2GP, ho, wo): (dy, dx) pairs, but (dx, dy) in DCNv3
  View<const OffsetT, L> mask{};    ///< (n, GP, ho, wo); left empty, it is all ones
  View<T, L> output{};
};

/// A whole DCNv1 or v2 module, which makes its own offsets and mask.
template <Scalar T, Layout L>
struct ModuleTensors {
  View<const T, L> input{};
  View<T, L> output{};
};

/// A convolution's weights: dense, (outputs, channels / groups, kh, kw).
template <Scalar T>
struct Weights {
  std::span<const T> data{};
  Shape shape{};
};

template <Scalar T, Layout L, OffsetFor<T> OffsetT = T>
struct DcnV4Tensors {
  View<const T, L> input{};
  /// (n, 3GP or more, ho, wo). Each group has P (dx, dy) pairs and then P mask values.
  View<const OffsetT, L> offset_mask{};
  View<T, L> output{};
};

/// Attention with M heads of width D, and P points over all levels.
template <Scalar T, OffsetFor<T> OffsetT = T>
struct AttentionTensors {
  SequenceView<const T> value{};  ///< (n, tokens, MD)
  std::span<const Level> levels{};
  SequenceView<const OffsetT> locations{};  ///< (n, queries, 2MP): (x, y), with 0 and 1 the edges
  SequenceView<const OffsetT> weights{};    ///< (n, queries, MP)
  SequenceView<T> output{};                 ///< (n, queries, MD)
  /// If given, `locations` holds offsets from these. It is (n, queries, RW), where R is 1 or the
  /// number of levels, and W is 2 for points (x, y), or 4 for boxes (x, y, width, height).
  SequenceView<const OffsetT> references{};
};

template <Scalar T, Layout L, OffsetFor<T> OffsetT = T>
struct SampleTensors {
  View<const T, L> input{};
  View<const OffsetT, Layout::nhwc> grid{};  ///< (n, 2, ho, wo): adjacent (x, y) pairs
  View<T, L> output{};
};

}  // namespace dcnops
