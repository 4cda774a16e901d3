// Every operator on one small image. All of it has internal linkage, so that translation units with
// different flags share only what dcnops itself makes them share.
#pragma once

#include <cstddef>
#include <span>

#include <dcnops/dcnops.hpp>

constexpr int channels = 16, side = 8, pixels = side * side, elements = channels * pixels;
constexpr int points = 9, operators = 7;
constexpr dcnops::Shape image{1, channels, side, side}, filters{channels, channels, 3, 3};
constexpr dcnops::DeformConvParams conv_params{.padding = {1, 1, 1, 1},
                                               .activation = dcnops::Activation::swish};

template <class T>
struct Workload {
  std::span<const T> input;        // `elements`
  std::span<const T> weights;      // `filters`
  std::span<const float> offsets;  // 3 * points * pixels: they are the masks and grids too
  std::span<T> outputs;            // `elements` for each operator, the convolution's first
};

template <dcnops::Layout L, class T>
static dcnops::DeformTensors<T, L, float> conv_tensors(const Workload<T>& w) {
  return {.input = {w.input, image},
          .offset = {w.offsets, {1, 2 * points, side, side}},
          .mask = {w.offsets.last(points * pixels), {1, points, side, side}},
          .output = {w.outputs.first(elements), image}};
}

template <dcnops::Layout L, dcnops::Border B, class T>
static bool run_operators(const Workload<T>& w, const dcnops::Executor& executor = {}) {
  const auto output = [&](std::size_t i) { return w.outputs.subspan(i * elements, elements); };
  const auto conv = conv_tensors<L>(w);
  auto v3 = conv;
  v3.output.data = output(1);
  const dcnops::DcnV4Tensors<T, L, float> v4{
      conv.input, {w.offsets, {1, 3 * points, side, side}}, {output(2), image}};
  const dcnops::SampleTensors<T, L, float> grid{
      conv.input, {w.offsets, {1, 2, side, side}}, {output(3), image}};
  const dcnops::Level levels[]{{side, side, 0, points}};
  const dcnops::AttentionTensors<T, float> attention{{w.input, {1, pixels, channels}},
                                                     levels,
                                                     {w.offsets, {1, pixels, 2 * points}},
                                                     {conv.mask.data, {1, pixels, points}},
                                                     {output(4), {1, pixels, channels}}};
  // Two channels, so that the weights are enough for the offsets' too.
  constexpr dcnops::Shape thin{1, 2, side, side}, own{2, 2, 3, 3}, others{2 * points, 2, 3, 3};
  const dcnops::ModuleTensors<T, L> whole{{w.input, thin}, {output(6), thin}};
  const dcnops::DcnV3Params v3_params{.padding = {1, 1, 1, 1}};
  return dcnops::deform_conv<B>(conv, {w.weights, filters}, {}, conv_params, executor) &&
         dcnops::dcn_v3<B>(v3, v3_params, executor) && dcnops::dcn_v4<B>(v4, v3_params, executor) &&
         dcnops::deform_module<B>(whole, {w.weights.last(others.size()), others}, {},
                                  {w.weights.first(own.size()), own}, {}, conv_params, executor) &&
         dcnops::sample<B>(grid, {}, executor) &&
         dcnops::deform_attention<B>(attention, {}, executor) &&
         dcnops::hard_swish(w.input, output(5)) && dcnops::swish(output(5), output(5));
}
