// One description for a call of any sampling operator, so that a check is written once for all.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dcnops/detail/driver/specs.hpp"
#include "support/tensor.hpp"

namespace dcnops::test {

enum class Op { conv, v3, v4, attention, sample };
inline constexpr Op all_ops[] = {Op::conv, Op::v3, Op::v4, Op::attention, Op::sample};

enum class Types { single, half, half_with_float_offsets };

/// The channel blocks of the tensors that are NCHW.
struct Blocks {
  int input = 1, offset = 1, mask = 1, output = 1;
};

/// Each operator reads the members that concern it. Attention's value is (n, c, 1, tokens), and it
/// ignores `layout`.
struct Problem {
  Op op = Op::conv;
  Types types = Types::single;
  Layout layout = Layout::nchw;
  Border border = Border::zero;
  Shape input{1, 1, 1, 1};
  Index outputs = 1;  // of conv
  Size2 kernel{}, stride{};
  Padding padding{};
  Size2 dilation{};
  Index groups = 1;  // or heads
  Index offset_groups = 1;
  bool mask = true;  // conv and v3 may lack one
  bool bias = false;
  bool logits = false;  // the sigmoid or softmax is inside
  Activation activation = Activation::none;
  std::optional<float> alpha{}, beta{};
  float offset_scale = 1;
  bool remove_center = false;
  Index fillers = 0;  // of v4
  std::vector<Level> levels{};
  Size2 grid{};  // of sample; attention has 1 x queries
  Coordinates coordinates = Coordinates::pixel;
  Index gap = 0;        // see Storage
  float spread = 2;     // the standard deviation of the offsets, in pixels
  bool smooth = false;  // the offsets change slowly across the map, as trained ones do
  Precision precision = Precision::full;
  detail::Origin origin = detail::Origin::window;  // of attention's offsets
  bool one_reference = false;                      // for all levels
  Blocks blocks{};
  detail::Tuning tuning{};
  const detail::Product* product = nullptr;  // for a dense convolution, in place of its own choice
  bool may_widen = false;  // that product gives way to float if it does not suit the weights
  bool is_module = false;  // conv makes its own offsets; with `logits`, a mask too
  std::uint32_t seed = 0;

  [[nodiscard]] DeformConvParams conv_params() const;
  [[nodiscard]] DcnV3Params v3_params() const;
  [[nodiscard]] DeformAttentionParams attention_params() const;
  [[nodiscard]] Shape weights_shape() const;
  [[nodiscard]] Shape offset_weights_shape() const;
  [[nodiscard]] Shape output_shape() const;

  /// Sampling points per output pixel and group.
  [[nodiscard]] Index points() const;

  /// The number of samples that the reference takes.
  [[nodiscard]] Index cost() const;
  [[nodiscard]] std::string describe() const;
};

/// Gives a number in [low, high].
using Draw = std::function<Index(Index low, Index high)>;

/// A small, valid problem that leans towards tails, odd sizes and 1-pixel maps. Its
/// tuning often sends it down the routes of large tensors.
Problem draw_problem(Op op, const Draw& draw);

/// The same on every platform.
Problem random_problem(Op op, std::uint32_t seed);

/// That convolution as a whole module. By its seed, half of them get a window and a map that suit
/// Winograd's algorithm, and a third get small bands.
Problem as_module(Problem problem);

/// A random problem that is quick even for the reference under a sanitizer.
Problem small_problem(Op op, std::uint32_t seed);

/// The instruction sets that this build has and this CPU runs.
std::vector<Isa> available_isas();

}  // namespace dcnops::test
