#include "support/problem.hpp"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <random>
#include <sstream>

#include "dcnops/isa.hpp"

namespace dcnops::test {
namespace {

template <class T>
T one_of(const Draw& draw, std::initializer_list<T> choices) {
  return choices.begin()[draw(0, static_cast<Index>(choices.size()) - 1)];
}

Index draw_channels(const Draw& draw) {
  return draw(0, 2) == 0 ? draw(1, 40) : one_of<Index>(draw, {1, 2, 3, 4, 5, 8, 16, 24, 64, 71});
}

/// Now and then wide enough to be cut into strips.
Size2 draw_map(const Draw& draw) {
  if (draw(0, 11) == 0) return {draw(1, 5), draw(0, 1) == 0 ? draw(94, 110) : draw(384, 392)};
  return {draw(1, 12), draw(1, 14)};
}

void draw_window(const Draw& draw, Problem& p) {
  p.kernel = draw(0, 15) == 0 ? Size2{5, 4} : Size2{draw(1, 3), draw(1, 3)};
  p.stride = {one_of<Index>(draw, {1, 1, 2, 7}), one_of<Index>(draw, {1, 1, 1, 2, 3})};
  p.dilation = {draw(1, 2), draw(1, 3)};
  p.padding = {draw(0, 2), draw(0, 2), draw(0, 2), draw(0, 2)};
  p.padding.bottom = std::max(p.padding.bottom, p.dilation.h * (p.kernel.h - 1) + 1 - p.input.h);
  p.padding.left = std::max(p.padding.left, p.dilation.w * (p.kernel.w - 1) + 1 - p.input.w);
}

void draw_activation(const Draw& draw, Problem& p) {
  if (draw(0, 1) == 0) return;
  p.activation = static_cast<Activation>(draw(1, static_cast<Index>(Activation::mish)));
  if (draw(0, 1) == 0) return;
  if (p.activation == Activation::clip || p.activation == Activation::hard_swish) {
    p.alpha = 0.25F;
    p.beta = 0.75F;
  }
  if (p.activation == Activation::leaky_relu || p.activation == Activation::swish) p.alpha = 0.75F;
}

void draw_conv(const Draw& draw, Problem& p) {
  const bool small_groups = draw(0, 2) == 0;
  p.groups = small_groups ? draw_channels(draw) : one_of<Index>(draw, {1, 1, 2, 3});
  const Index outputs =
      small_groups ? one_of<Index>(draw, {1, 1, 1, 2, 4, 8, 3, 5, 12}) : draw_channels(draw);
  p.input.c = p.groups * (small_groups ? draw(1, outputs + 1) : draw_channels(draw));
  p.outputs = p.groups * outputs;
  p.offset_groups = one_of<Index>(draw, {1, 2, 3, 4, 8});
  while (p.input.c % p.offset_groups != 0) --p.offset_groups;
  p.bias = draw(0, 1) == 0;
}

void draw_levels(const Draw& draw, Problem& p) {
  Index tokens = 0;
  for (Index count = draw(1, 4); count > 0; --count) {
    p.levels.push_back({draw(1, 9), draw(1, 9), tokens, draw(count == 1 ? 1 : 0, 7)});
    tokens += p.levels.back().h * p.levels.back().w;
  }
  p.layout = Layout::nhwc;
  p.input.h = 1;
  p.input.w = tokens;
  p.grid = {1, one_of<Index>(draw, {1, 2, 7, 33, 101})};
}

void draw_references(const Draw& draw, Problem& p) {
  p.origin = static_cast<detail::Origin>(draw(0, 2));
  p.one_reference = draw(0, 1) == 0;
  if (p.origin != detail::Origin::box) return;
  for (Level& level : p.levels) {  // so that dividing by them is exact
    level.points = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(level.points)));
  }
}

Blocks draw_blocks(const Draw& draw) {
  constexpr Blocks choices[] = {{},
                                {},
                                {},
                                {1, 1, 1, 2},
                                {1, 4, 8, 4},
                                {1, 16, 1, 8},
                                {4, 4, 4, 4},
                                {8, 8, 8, 8},
                                {16, 16, 16, 16},
                                {4, 1, 1, 1},
                                {8, 2, 4, 16},
                                {3, 5, 3, 7}};
  return choices[draw(0, std::ssize(choices) - 1)];
}

void draw_tuning(const Draw& draw, detail::Tuning& tuning) {
  if (draw(0, 2) == 0) return;
  tuning.cached_bytes = one_of<Index>(draw, {tuning.cached_bytes, 4096, 64});
  tuning.slab_allowance = one_of<Index>(draw, {tuning.slab_allowance, 0, 2000});
  tuning.sparse_pixels = one_of<Index>(draw, {tuning.sparse_pixels, 1, 1'000'000});
  tuning.sparse_pixels_at_once = (2 * tuning.sparse_pixels + 2) / 3;
  tuning.sparse_pixels_scattered = 3 * tuning.sparse_pixels;
  tuning.dense_samples = one_of<Index>(draw, {tuning.dense_samples, 0});
  tuning.copy_overhead = one_of<Index>(draw, {0, 1'000'000});
  tuning.band_rows = 5;
  tuning.joined_outputs = 2;
  tuning.chunk_depth = one_of(draw, {tuning.chunk_depth, 64, 100});
}

}  // namespace

DeformAttentionParams Problem::attention_params() const {
  return {groups, logits, origin == detail::Origin::box ? std::optional(0.25F) : std::nullopt};
}

DeformConvParams Problem::conv_params() const {
  return {stride, padding,    dilation, groups, offset_groups,
          logits, activation, alpha,    beta,   precision};
}

DcnV3Params Problem::v3_params() const {
  return {kernel,        stride, padding,    dilation, groups, offset_scale,
          remove_center, logits, activation, alpha,    beta};
}

Shape Problem::weights_shape() const { return {outputs, input.c / groups, kernel.h, kernel.w}; }

Shape Problem::offset_weights_shape() const {
  return {(logits ? 3 : 2) * offset_groups * points(), input.c, kernel.h, kernel.w};
}

Shape Problem::output_shape() const {
  if (op == Op::attention || op == Op::sample) return {input.n, input.c, grid.h, grid.w};
  return {
      input.n, op == Op::conv ? outputs : input.c,
      (input.h + padding.top + padding.bottom - dilation.h * (kernel.h - 1) - 1) / stride.h + 1,
      (input.w + padding.left + padding.right - dilation.w * (kernel.w - 1) - 1) / stride.w + 1};
}

Index Problem::points() const {
  if (op == Op::sample) return 1;
  if (op != Op::attention) return kernel.h * kernel.w - (remove_center ? 1 : 0);
  Index total = 0;
  for (const Level& level : levels) total += level.points;
  return total;
}

Index Problem::cost() const {
  const Index channels = op == Op::conv ? input.c / groups : 1;
  const Shape out = output_shape();
  const auto offsets = static_cast<Index>(is_module ? offset_weights_shape().size() : 0);
  return out.n * out.h * out.w * (out.c * points() * channels + offsets);
}

std::string Problem::describe() const {
  constexpr const char* names[] = {"conv", "v3", "v4", "attention", "sample"};
  const Shape out = output_shape();
  std::ostringstream text;
  text << (is_module ? "module" : names[static_cast<int>(op)]) << " seed " << seed << ": "
       << input.n << 'x' << input.c << 'x' << input.h << 'x' << input.w << " -> " << out.c << 'x'
       << out.h << 'x' << out.w << (layout == Layout::nchw ? " nchw" : " nhwc") << ", " << points()
       << " points, groups " << groups << '/' << offset_groups << ", types "
       << static_cast<int>(types) << ", border " << static_cast<int>(border) << ", activation "
       << static_cast<int>(activation) << ", gap " << gap << ", blocks " << blocks.input << '/'
       << blocks.offset << '/' << blocks.mask << '/' << blocks.output;
  return text.str();
}

Problem draw_problem(Op op, const Draw& draw) {
  Problem p{.op = op};
  p.types = static_cast<Types>(draw(0, 2));
  p.layout = static_cast<Layout>(draw(0, 1));
  p.border = static_cast<Border>(draw(0, 2));
  p.gap = one_of<Index>(draw, {0, 0, 1, 3});
  p.spread = one_of(draw, {0.5F, 2.0F, 6.0F});
  p.groups = op == Op::sample ? 1 : draw(1, 4);
  const Size2 map = draw_map(draw);
  p.input = {one_of<Index>(draw, {1, 1, 2}), p.groups * draw_channels(draw), map.h, map.w};
  p.mask = (op != Op::conv && op != Op::v3) || draw(0, 3) != 0;
  p.logits = op != Op::sample && p.mask && draw(0, 2) == 0;
  if (op == Op::attention) {
    draw_levels(draw, p);
  } else if (op == Op::sample) {
    p.grid = draw_map(draw);
    p.coordinates = static_cast<Coordinates>(draw(0, 2));
  } else {
    draw_window(draw, p);
    draw_activation(draw, p);
  }
  if (op == Op::conv) draw_conv(draw, p);
  if (op == Op::v3 || op == Op::v4) {
    p.offset_scale = one_of(draw, {1.0F, 0.5F, 2.0F, 1.25F});
    p.remove_center = p.points() > 1 && draw(0, 2) == 0;
    p.fillers = draw(0, 7);
  }
  if (op == Op::attention) draw_references(draw, p);
  p.blocks = draw_blocks(draw);
  draw_tuning(draw, p.tuning);
  return p;
}

Problem random_problem(Op op, std::uint32_t seed) {
  std::mt19937 bits(seed);  // the standard's distributions differ between libraries
  Problem p = draw_problem(op, [&](Index low, Index high) {
    return low + static_cast<Index>(bits()) % (high - low + 1);
  });
  p.seed = seed;
  return p;
}

Problem as_module(Problem p) {
  p.is_module = true;
  p.logits = p.mask;
  if (p.seed % 2 == 0) {
    p.kernel = {3, 3};
    p.stride = p.dilation = {1, 1};
    p.input.h = std::max<Index>(p.input.h, 7);
    p.input.w = std::max<Index>(p.input.w, 6);
  }
  if (p.seed % 3 == 0) p.tuning.offset_bytes = 6000;
  return p;
}

Problem small_problem(Op op, std::uint32_t seed) {
  for (;; seed += 1'000'003) {
    Problem p = random_problem(op, seed);
    if (p.cost() < 20'000 && p.input.size() < 5'000 && p.output_shape().size() < 3'000) return p;
  }
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
  for (const Isa isa :
       {Isa::scalar, Isa::sse2, Isa::neon, Isa::avx2, Isa::avx512, Isa::wasm, Isa::rvv, Isa::vsx}) {
    if (active_isa(isa) == isa) isas.push_back(isa);
  }
  return isas;
}

}  // namespace dcnops::test
