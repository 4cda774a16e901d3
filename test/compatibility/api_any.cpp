// any.hpp, precision and attention's references, as they were first released. Never edit this file:
// it stands for programs that others have written.
#include <cmath>
#include <dcnops/any.hpp>
#include <string>
#include <vector>

using namespace dcnops;

namespace {

using Floats = std::vector<float>;
using Bytes = std::vector<std::byte>;

constexpr Format planes{Type::float32, Layout::nchw, 1}, pixels{type_of<float>, Layout::nhwc};
constexpr Shape one{1, 1, 1, 1};

AnyInput in(const Floats& values, Format format, Shape shape) {
  return {std::as_bytes(std::span(values)), format, shape, {}};
}

AnyOutput out(Floats& values, Format format, Shape shape) {
  return {.data = std::as_writable_bytes(std::span(values)), .format = format, .shape = shape};
}

const Floats row{4, 8}, zeros{0, 0};

bool convolves(Precision precision) {
  const Floats weight{2}, bias{1}, offset{0, 0.25F};
  Floats y(1);
  const Options options{.input = planes, .border = Border::clamp, .max_isa = Isa::widest};
  const Result<AnyDeformConv> op =
      make_any_deform_conv<float, half>({.stride = {1, 2}, .precision = precision}, one, options);
  Bytes packed(op->packed_bytes()), workspace(op->plan({1, 1, 1, 2}, 1)->workspace_bytes);
  const AnyWeights weights{std::as_bytes(std::span(weight)), std::as_bytes(std::span(bias)),
                           Type::float32};
  const AnyDeformTensors t{.input = in(row, planes, {1, 1, 1, 2}),
                           .offset = in(offset, pixels, {1, 2, 1, 1}),
                           .mask = {},
                           .output = out(y, planes, one)};
  return op->pack(weights, packed) && op->run(t, packed, workspace, Executor{}) &&
         std::abs(y[0] - 11) < 0.2F && op->precision() <= precision &&
         !std::string(op->product_name()).empty();
}

bool aggregates() {
  const Floats packed{0.5F, 0, 2};
  Floats y(1), z(1);
  const Result<AnyDcnV3> op =
      make_any_dcn_v3<float>({.kernel = {1, 1}, .stride = {1, 2}}, {pixels});
  Bytes workspace(op->plan({1, 1, 1, 2})->workspace_bytes);
  const AnyInput x = in(row, pixels, {1, 1, 1, 2});
  return op->run(AnyDcnV4Tensors{x, in(packed, pixels, {1, 3, 1, 1}), out(y, pixels, one)},
                 workspace) &&
         op->run(AnyDeformTensors{x, in(zeros, pixels, {1, 2, 1, 1}), {}, out(z, pixels, one)},
                 workspace) &&
         y[0] == 12 && z[0] == 4;
}

bool attends(const Floats& reference, std::optional<float> box_scale) {
  const Floats offset{0.25F, 0}, weight{1};
  const Level levels[]{{1, 2, 0, 1}};
  Floats y(1);
  const AttentionTensors<float> typed{.value = {row, {1, 2, 1}},
                                      .levels = levels,
                                      .locations = {offset, {1, 1, 2}},
                                      .weights = {weight, {1, 1, 1}},
                                      .output = {y, {1, 1, 1}},
                                      .references = {reference, {1, 1, std::ssize(reference)}}};
  const Result<AnyDeformAttention> op =
      make_any_deform_attention<float>({.box_scale = box_scale}, {pixels});
  Bytes workspace(op->plan({1, 2, 1}, 1)->workspace_bytes);
  const AnyAttentionTensors t = any_tensors(typed);
  return op->run(t, workspace) && y[0] == 7;
}

bool samples() {
  const Floats grid{0.75F, 0};
  Floats y(1);
  const Result<AnySample> op = make_any_sample<float>({}, {});
  Bytes workspace(op->plan({1, 1, 1, 2}, {1, 1})->workspace_bytes);
  const AnySampleTensors t{any_view(View<const float, Layout::nchw>{row, {1, 1, 1, 2}}),
                           in(grid, pixels, {1, 2, 1, 1}), out(y, planes, one)};
  const std::span<std::byte> bytes = t.output.data;
  return op->run(t, workspace) && any_hard_swish<float>(Type::float32, bytes, bytes) &&
         any_swish<float, half>(Type::float32, bytes, bytes, 0) && y[0] == 3.5F;
}

}  // namespace

int main() {
  const bool right = convolves(Precision::full) && convolves(Precision::bits16) &&
                     convolves(Precision::bits8) && aggregates() && attends({0.5F, 0.5F}, {}) &&
                     attends({0.5F, 0.5F, 1, 1}, 0.5F) && samples();
  return right ? 0 : 1;
}
