// A layer's data, and what the reference makes of it.
#include "support/layer.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <sstream>

#include "dcnops/reference/reference.hpp"

namespace dcnops::test {
namespace {

class Random {
 public:
  explicit Random(std::uint32_t seed) : bits_(seed) {}

  float uniform(float low, float high) {
    return low + (high - low) * static_cast<float>(bits_() >> 8) * 0x1p-24F;
  }

  float normal(float deviation) {
    const float radius = std::sqrt(-2 * std::log(1 - uniform(0, 1)));
    return deviation * radius * std::cos(uniform(0, 2 * std::numbers::pi_v<float>));
  }

 private:
  std::mt19937 bits_;
};

float in_steps(float value, float step) { return std::round(value / step) * step; }

/// Two waves of each channel's own, as in bench/layers.py. Neighbours differ by a tenth or so.
float waves(Index channel, Index y, Index x) {
  constexpr float slope = 0.25F;
  auto state = static_cast<std::uint32_t>(channel);
  const auto next = [&] {
    state = (state ^ state >> 15) * 0x9e3779b1U + 1;
    state = (state ^ state >> 15) * 0x9e3779b1U + 1;
    return static_cast<float>(state >> 8) * 0x1p-23F - 1;
  };
  float sum = 0;
  for (int wave = 0; wave < 2; ++wave) {
    const float down = next(), across = next(), phase = next() * std::numbers::pi_v<float>;
    sum +=
        std::sin(slope * (down * static_cast<float>(y) + across * static_cast<float>(x)) + phase);
  }
  return sum;
}

/// The pixel's own place on the input plus an offset, as optical flow gives it.
float grid_value(const Problem& p, Index channel, Index y, Index x, float offset) {
  const auto size = static_cast<float>(channel == 0 ? p.input.w : p.input.h);
  const float across = channel == 0 ? static_cast<float>(x) / static_cast<float>(p.grid.w)
                                    : static_cast<float>(y) / static_cast<float>(p.grid.h);
  const float at = across * size + offset;
  if (p.coordinates == Coordinates::pixel) return in_steps(at, 0x1p-4F);
  return in_steps(2 * at / size - 1, 0x1p-10F);
}

/// Each query looks around a point of its own, anywhere on the map.
void fill_locations(const Problem& p, const Tensor& locations, Random& random) {
  for (Index n = 0; n < p.input.n; ++n) {
    for (Index query = 0; query < p.grid.w; ++query) {
      const float centre[] = {random.uniform(0, 1), random.uniform(0, 1)};
      Index c = 0;
      for (Index head = 0; head < p.groups; ++head) {
        for (const Level& level : p.levels) {
          for (const Index end = c + 2 * level.points; c < end; ++c) {
            const auto size = static_cast<float>(c % 2 == 0 ? level.w : level.h);
            const float at = centre[c % 2] + random.normal(p.spread) / size;
            locations.set(n, c, 0, query, in_steps(at, 0x1p-10F));
          }
        }
      }
    }
  }
}

/// Every offset is an odd multiple of 2^-11, so that Winograd's rounding moves none across a
/// pixel's edge.
void fill_module(Layer& layer, Random& random) {
  const Problem& p = layer.problem;
  const Shape w = p.offset_weights_shape();
  const Storage storage{Layout::nchw, p.types != Types::single};
  layer.offset_weights = Tensor(w, storage, layer.allocate);
  layer.offset_bias = Tensor({1, w.n, 1, 1}, storage, layer.allocate);
  const float most = 3 * p.spread / std::sqrt(static_cast<float>(w.c * w.h * w.w));
  layer.input.fill([&] { return in_steps(random.uniform(-1, 1), 0x1p-4F); });
  layer.offset_weights.fill([&] { return in_steps(random.uniform(-most, most), 0x1p-6F); });
  layer.offset_bias.fill(
      [&] { return in_steps(random.uniform(-0.9F, 0.9F), 0x1p-10F) + 0x1p-11F; });
}

/// A narrow product's error follows the largest values of a row, and not each sum's own terms.
double narrow_error(const Problem& p, const reference::Output& expected) {
  const Precision precision = p.product != nullptr ? p.product->precision() : p.precision;
  if (precision == Precision::full) return 0;
  double largest = 0;
  for (const reference::Sum& sum : expected.sums) {
    if (std::isfinite(sum.scale)) largest = std::max(largest, sum.scale);
  }
  return largest * (precision == Precision::bits8 ? 1e-2 : 1e-3);
}

}  // namespace

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0, size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(error / size);
}

Layer::Layer(const Problem& p, const Allocator& allocator) : problem(p), allocate(allocator) {
  const Layout layout = p.op == Op::attention ? Layout::nhwc : p.layout;
  const Storage data{layout, p.types != Types::single, p.gap};
  const Storage offsets{p.op == Op::sample ? Layout::nhwc : layout, p.types == Types::half, p.gap};
  const Shape out = p.output_shape();
  const Index points = p.points() * (p.op == Op::conv ? p.offset_groups : p.groups);
  const Index channels = p.op == Op::v4 ? 3 * points + p.fillers : 2 * points;
  const auto in_blocks = [&](const Shape& shape, Storage storage, int block) {
    if (storage.layout == Layout::nchw) storage.channel_block = block;
    return Tensor(shape, storage, allocate);
  };
  input = in_blocks(p.input, data, p.blocks.input);
  if (!p.is_module) offset = in_blocks({out.n, channels, out.h, out.w}, offsets, p.blocks.offset);
  output = in_blocks(out, data, p.blocks.output);

  Random random(p.seed);
  const auto unit = [&] { return random.uniform(-1, 1); };
  const auto mask_value = [&] { return p.logits ? random.uniform(-4, 4) : random.uniform(-1, 2); };
  input.fill(unit);
  if (p.is_module) {
    fill_module(*this, random);
  } else if (p.origin != detail::Origin::window) {
    const Index count =
        (p.origin == detail::Origin::box ? 4 : 2) * (p.one_reference ? 1 : std::ssize(p.levels));
    references = Tensor({out.n, count, 1, out.w}, offsets, allocate);
    references.fill([&] { return in_steps(random.uniform(0, 1), 0x1p-5F); });
    offset.fill([&] { return in_steps(random.normal(p.spread), 0x1p-4F); });
  } else if (p.op == Op::attention) {
    fill_locations(p, offset, random);
  } else {
    reference::for_each_element(offset.shape(), [&](Index n, Index c, Index y, Index x) {
      float value =
          in_steps(p.smooth ? p.spread * waves(c, y, x) : random.normal(p.spread), 0x1p-4F);
      if (p.op == Op::sample) value = grid_value(p, c, y, x, value);
      if (p.op == Op::v4 && c % (3 * p.points()) >= 2 * p.points()) value = mask_value();
      if (c < 3 * points) offset.set(n, c, y, x, value);
    });
  }
  if (p.mask && !p.is_module && p.op != Op::v4 && p.op != Op::sample) {
    mask = in_blocks({out.n, points, out.h, out.w}, offsets, p.blocks.mask);
    mask.fill(mask_value);
  }
  if (p.op != Op::conv) return;
  weights = Tensor(p.weights_shape(), {Layout::nchw, data.is_half}, allocate);
  weights.fill(unit);
  if (!p.bias) return;
  bias = Tensor({1, p.outputs, 1, 1}, {Layout::nchw, data.is_half}, allocate);
  bias.fill(unit);
}

Status Layer::run(Isa max_isa, const Executor& executor) const {
  const Prepared prepared = prepare(max_isa, executor.tasks());
  return prepared.status ? prepared.run(executor) : prepared.status;
}

reference::Output Layer::expected() const {
  constexpr Layout nhwc = Layout::nhwc;
  const std::vector<float> x = input.values(nhwc), o = offset.values(nhwc), m = mask.values(nhwc);
  const DeformTensors<float, nhwc> t{
      {x, input.shape()}, {o, offset.shape()}, {m, mask.shape()}, {{}, output.shape()}};
  const auto sequence = []<class T>(const View<T, nhwc>& view) {
    return SequenceView<T>{view.data, {view.shape.n, view.shape.w, view.shape.c}};
  };
  const Problem& p = problem;
  switch (p.op) {
    case Op::conv: {
      const std::vector<float> w = weights.values(), b = bias.values();
      if (!p.is_module)
        return reference::deform_conv(t, {w, weights.shape()}, b, p.conv_params(), p.border);
      const std::vector<float> ow = offset_weights.values(), ob = offset_bias.values();
      reference::Output result = reference::deform_module<float, nhwc>(
          {t.input, t.output}, {ow, offset_weights.shape()}, ob, {w, weights.shape()}, b,
          p.conv_params(), p.border);
      // The offsets' rounding moves each sample, whatever its size.
      const Shape& s = weights.shape();
      for (reference::Sum& sum : result.sums)
        sum.scale += static_cast<double>(s.c * s.h * s.w + 16);
      return result;
    }
    case Op::v3: return reference::dcn_v3(t, p.v3_params(), p.border);
    case Op::v4:
      return reference::dcn_v4<float, nhwc, float>({t.input, t.offset, t.output}, p.v3_params(),
                                                   p.border);
    case Op::attention: {
      const std::vector<float> r = references.values(nhwc);
      return reference::deform_attention<float, float>(
          {sequence(t.input), p.levels, sequence(t.offset), sequence(t.mask), sequence(t.output),
           sequence(View<const float, nhwc>{r, references.shape()})},
          p.attention_params(), p.border);
    }
    case Op::sample: break;
  }
  return reference::sample<float, nhwc, float>({t.input, t.offset, t.output}, {p.coordinates},
                                               p.border);
}

std::string Layer::mismatch(const reference::Output& expected) const {
  const std::vector<float> actual = output.values();
  if (actual.size() != expected.sums.size()) return "the sizes differ";
  const double narrowing = narrow_error(problem, expected);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const auto [value, scale] = expected.sums[i];
    double tolerance = 1e-5 * scale + 1e-37 + narrowing;
    if (problem.types != Types::single) tolerance += std::abs(value) * 0x1p-11 + 0x1p-25;
    if (std::isfinite(value) ? std::abs(actual[i] - value) <= tolerance
                             : !std::isfinite(actual[i])) {
      continue;
    }
    std::ostringstream text;
    text.precision(9);
    text << "output " << i << " is " << actual[i] << ", not " << value << " +- " << tolerance;
    return text.str();
  }
  return output.gaps_intact() ? "" : "the output's gaps or padding are wrong";
}

}  // namespace dcnops::test
