// Real runs in which counts pass 2^31, and byte offsets 2^32. They take up to 9 GB of memory.
#include <cstdlib>

#include "dcnops/dcnops.hpp"
#include "dcnops/thread_pool.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

/// Zeros, which take no memory until they are written.
template <class T>
class Zeros {
 public:
  explicit Zeros(std::size_t size) : span_(static_cast<T*>(std::calloc(size, sizeof(T))), size) {
    REQUIRE(span_.data() != nullptr);
  }
  Zeros(const Zeros&) = delete;
  ~Zeros() { std::free(span_.data()); }

  [[nodiscard]] std::span<T> span() const { return span_; }

 private:
  std::span<T> span_;
};

/// Positive and finite, with a period that divides no power of two.
half pattern(std::size_t index) {
  return half::from_bits(static_cast<std::uint16_t>(0x400 + index % 30011));
}

TEST_CASE("An input and an output of more than 2^31 elements work", "[size]") {
  constexpr Shape shape{1, 64, 5900, 5900};
  static_assert(shape.size() > 0x80000000U);
  const Zeros<half> x(shape.size()), y(shape.size()), offset(shape.size() / 32);
  for (std::size_t i = 0; half & value : x.span()) value = pattern(i++);
  for (std::size_t i = 0; i < offset.span().size(); i += 2) offset.span()[i + 1] = half(1);
  const DeformTensors<half, Layout::nhwc> t{.input = {x.span(), shape},
                                            .offset = {offset.span(), {1, 2, shape.h, shape.w}},
                                            .output = {y.span(), shape}};
  ThreadPool pool;
  require_ok(dcn_v3(t, {.kernel = {1, 1}}, pool.executor()));

  constexpr std::size_t row = shape.w * shape.c;
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::uint16_t below = i + row < shape.size() ? x.span()[i + row].bits : 0;
    wrong += y.span()[i].bits != below ? 1U : 0U;
  }
  CHECK(wrong == 0);

  // The same memory as planes, which a convolution first copies whole, into the old output.
  constexpr Index channels = shape.c - 1, step = shape.h - 1;
  const half no_offset[8] = {};
  half corners[4];
  const DeformTensors<half, Layout::nchw> planar{
      .input = {x.span(), {1, channels, shape.h, shape.w}},
      .offset = {no_offset, {1, 2, 2, 2}},
      .output = {corners, {1, 1, 2, 2}}};
  std::vector<float> last_channel(channels);
  last_channel.back() = 1;
  const auto op =
      make_deform_conv<half, Layout::nchw>({.stride = {step, step}}, {1, channels, 1, 1});
  std::vector<std::byte> packed(op->packed_bytes());
  require_ok(op->pack(last_channel, {}, packed));
  require_ok(op->run(planar, packed, std::as_writable_bytes(y.span()), pool.executor()));
  CHECK(corners[3].bits == pattern(planar.input.shape.size() - 1).bits);
}

TEST_CASE("Sampling reaches beyond element 2^31 of one map, on every instruction set", "[size]") {
  constexpr Shape shape{1, 16, 12'000, 12'000};
  const Zeros<float> x(shape.size());
  std::ranges::fill(x.span().last(16), 8.0F);
  const float grid[] = {11'998.5F, 11'998.5F};
  for_every_isa([&](Isa isa) {
    std::vector<float> y(16);
    const SampleTensors<float, Layout::nhwc> t{
        {x.span(), shape}, {grid, {1, 2, 1, 1}}, {y, {1, 16, 1, 1}}};
    require_ok(sample(t, {}, {}, isa));
    CHECK(y == std::vector<float>(16, 2));
  });
}

TEST_CASE("A convolution of 3.3e9 samples is right", "[size]") {
  constexpr Shape in{1, 64, 1024, 1024}, out{1, 1, 1024, 1024};
  const std::vector<float> ones(in.size(), 1);
  const Zeros<float> offset(98 * out.size());
  std::vector<float> y(out.size());
  const DeformTensors<float, Layout::nchw> t{
      .input = {ones, in}, .offset = {offset.span(), {1, 98, 1024, 1024}}, .output = {y, out}};
  ThreadPool pool;
  require_ok(deform_conv(t, {std::span(ones).first(64 * 49), {1, 64, 7, 7}}, {},
                         {.padding = {3, 3, 3, 3}}, pool.executor()));
  CHECK(std::count(y.begin(), y.end(), 3136.0F) == 1018 * 1018);
  for (const std::size_t corner : {0U, 1023U, 1023U * 1024, 1024U * 1024 - 1})
    CHECK(y[corner] == 1024);
}

}  // namespace
}  // namespace dcnops::test
