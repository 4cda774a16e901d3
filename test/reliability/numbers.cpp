// Half conversion, pixels that are not finite, and the floating-point mode.
#include <cfenv>
#include <limits>

#include "dcnops/swish.hpp"
#include "reliability/every.hpp"

#if DCNOPS_X86
#include <xmmintrin.h>
#endif

namespace dcnops::test {
namespace {

/// By IEEE 754's definition, except that infinity's bits give 65536, the next step.
float magnitude_of(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<float>(bits & 1023);
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

float value_of(unsigned bits) {
  const unsigned rest = bits & 0x7fff;
  const float magnitude = rest > 0x7c00 ? nan : rest == 0x7c00 ? inf : magnitude_of(rest);
  return bits > 0x7fff ? -magnitude : magnitude;
}

bool is_nan(half x) { return (x.bits & 0x7fff) > 0x7c00; }

/// Floats, and the halves that they must round to.
struct Roundings {
  std::vector<float> from;
  std::vector<half> to;
};

/// Each half, each tie between two halves, and the floats on either side of that tie.
const Roundings& roundings() {
  static const Roundings all = [] {
    Roundings result;
    const auto add = [&](float from, unsigned to) {
      for (const unsigned sign : {0U, 0x8000U}) {
        result.from.push_back(sign == 0 ? from : -from);
        result.to.push_back(half::from_bits(static_cast<std::uint16_t>(to | sign)));
      }
    };
    for (unsigned bits = 0; bits < 0x7c00; ++bits) {
      const float tie = (magnitude_of(bits) + magnitude_of(bits + 1)) / 2;
      add(magnitude_of(bits), bits);
      add(std::nextafter(tie, 0.0F), bits);
      add(tie, bits + bits % 2);
      add(std::nextafter(tie, inf), bits + 1);
    }
    for (const float large : {65536.0F, 3e38F}) add(large, 0x7c00);
    add(1e-45F, 0);
    add(nan, 0x7e00);
    return result;
  }();
  return all;
}

/// Sums lose the sign of a zero.
int count_differences(std::span<const half> actual, std::span<const half> expected) {
  int count = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const half a = actual[i], b = expected[i];
    const bool zeros = ((a.bits | b.bits) & 0x7fff) == 0;
    if (a.bits != b.bits && !zeros && !(is_nan(a) && is_nan(b))) ++count;
  }
  return count;
}

TEST_CASE("The type half converts every value and every tie exactly", "[numbers]") {
  int wrong = 0;
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    const auto actual = static_cast<float>(half::from_bits(static_cast<std::uint16_t>(bits)));
    const float expected = value_of(bits);
    const bool same = std::isnan(expected) ? std::isnan(actual) : actual == expected;
    if (!same || std::signbit(actual) != (bits > 0x7fff)) ++wrong;
  }
  const auto& [from, to] = roundings();
  for (std::size_t i = 0; i < from.size(); ++i) wrong += half(from[i]).bits != to[i].bits ? 1 : 0;
  CHECK(wrong == 0);
  CHECK(half(-inf).bits == 0xfc00);
}

TEST_CASE("Vectors of every width read every half exactly", "[numbers]") {
  constexpr Index count = 0x10000;
  for (const Index width : {1, 4, 8, 16}) {
    INFO("width " << width);
    const Layer copy({.op = Op::v3,
                      .types = Types::half,
                      .layout = Layout::nhwc,
                      .input = {1, count, 1, 1},
                      .groups = count / width,
                      .mask = false,
                      .spread = 0});
    for (std::uint16_t bits = 0; half & x : copy.input.span<half>()) x.bits = bits++;
    for_every_isa([&](Isa isa) {
      run_on(isa, copy);
      CHECK(count_differences(copy.output.span<half>(), copy.input.span<half>()) == 0);
    });
  }
}

TEST_CASE("Vectors of every width round every tie exactly", "[numbers]") {
  const Roundings& all = roundings();
  for (const Index width : {1, 4, 8, 16}) {
    INFO("width " << width);
    // Each head's one sample is 1, so its output is its float weight, rounded.
    Layer layer({.op = Op::attention,
                 .types = Types::half_with_float_offsets,
                 .input = {1, width, 1, 1},
                 .groups = width,
                 .levels = {{1, 1, 0, 1}},
                 .grid = {1, 1}});
    const Index queries = layer.problem.grid.w = std::ssize(all.from) / width + 1;
    layer.offset = Tensor({1, 2 * width, 1, queries}, {Layout::nhwc});
    layer.mask = Tensor({1, width, 1, queries}, {Layout::nhwc});
    layer.output = Tensor({1, width, 1, queries}, {Layout::nhwc, true});
    layer.input.fill([] { return 1.0F; });
    std::ranges::fill(layer.offset.span<float>(), 0.5F);
    std::copy(all.from.begin(), all.from.end(), layer.mask.span<float>().begin());
    for_every_isa([&](Isa isa) {
      run_on(isa, layer);
      CHECK(count_differences(layer.output.span<half>(), all.to) == 0);
    });
  }
}

TEST_CASE("A NaN or infinite pixel affects only the samples that touch it", "[numbers]") {
  int affected = 0, spared = 0;
  for_every_variant(20, [&](Problem problem) {
    problem.activation = Activation::none;
    problem.alpha = problem.beta = std::nullopt;
    const Layer layer(problem);
    // The first and last pixels are where a clamped index would land.
    const Shape& s = problem.input;
    const float spoilers[] = {nan, inf};
    layer.input.set(0, 0, 0, 0, spoilers[problem.seed % 2]);
    layer.input.set(s.n - 1, s.c - 1, s.h - 1, s.w - 1, problem.seed % 3 == 0 ? nan : -inf);
    const reference::Output expected = layer.expected();
    for (const reference::Sum& sum : expected.sums)
      ++(std::isfinite(sum.value) ? spared : affected);
    check_on_every_isa(layer, expected);
  });
  CHECK(affected > 100);
  CHECK(spared > affected);
}

TEST_CASE("A NaN stays in its weight group, where groups share a vector", "[numbers]") {
  for (const Index width : {2, 4, 8}) {
    const Layer layer({.input = {1, 4 * width, 3, 3}, .outputs = 4 * width, .groups = 4});
    for (Index y = 0; y < 3; ++y) layer.input.set(0, width, y, 1, nan);
    const reference::Output expected = layer.expected();
    CHECK(std::any_of(expected.sums.begin(), expected.sums.end(),
                      [](const reference::Sum& sum) { return std::isnan(sum.value); }));
    check_on_every_isa(layer, expected);
  }
}

/// The bits that control rounding, flushing to zero and traps.
std::uint64_t control_bits() {
#if DCNOPS_X86
  return _mm_getcsr() & ~0x3fU;
#elif defined(__aarch64__) && defined(__GNUC__)
  std::uint64_t bits = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
#else
  return static_cast<std::uint64_t>(std::fegetround());
#endif
}

/// A rounding mode for as long as it lives. On x86, an unusual one also flushes subnormals.
class Mode {
 public:
  explicit Mode(int rounding) {
    std::fegetenv(&before_);
    std::fesetround(rounding);
#if DCNOPS_X86
    if (rounding != FE_TONEAREST) _mm_setcsr(_mm_getcsr() | 0x8040U);
#endif
  }
  Mode(const Mode&) = delete;
  ~Mode() {
    std::fesetenv(&before_);
#if DCNOPS_X86
    _mm_setcsr(static_cast<unsigned>(control_));  // which MinGW's fesetenv leaves out
#endif
  }

 private:
  std::fenv_t before_{};
  [[maybe_unused]] std::uint64_t control_ = control_bits();
};

TEST_CASE("The caller's floating-point mode is left alone", "[numbers]") {
  for (const Op op : all_ops) {
    Problem problem = small_problem(op, 1);
    problem.types = Types::half;
    const Layer layer(problem);
    const std::span<half> y = layer.output.span<half>();
    for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      const Mode mode(rounding);
      const std::uint64_t before = control_bits();
      for_every_isa([&](Isa isa) {
        run_on(isa, layer);
        require_ok(swish(y, y, 1, {}, isa));
        CHECK(control_bits() == before);
      });
    }
  }
}

}  // namespace
}  // namespace dcnops::test
