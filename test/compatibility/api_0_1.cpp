// The whole public C++ API of version 0.1. Never edit this file: it stands for programs that others
// have written. A new feature gets a new file beside it.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <dcnops/dcnops.hpp>
#include <dcnops/openmp.hpp>
#include <dcnops/reference/reference.hpp>
#include <dcnops/thread_pool.hpp>
#include <vector>

using namespace dcnops;

namespace {

int failures = 0;

void expect(bool holds, int line) {
  if (holds) return;
  std::printf("api_0_1.cpp:%d failed\n", line);
  ++failures;
}

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __LINE__)

using Floats = std::vector<float>;
using Bytes = std::vector<std::byte>;

/// Compares, and clears `actual` for the next call.
bool take(Floats& actual, const Floats& expected) {
  bool close = actual.size() == expected.size();
  for (std::size_t i = 0; close && i < actual.size(); ++i) {
    close = std::abs(actual[i] - expected[i]) < 1e-5F;
  }
  actual.assign(actual.size(), -99);
  return close;
}

// Each operator reads the row {4, 8} half a pixel to the right, which gives {6, 4}.
const float row[] = {4, 8};
const float ones[] = {1, 1};
constexpr Shape row_shape{.n = 1, .c = 1, .h = 1, .w = 2};

void use_conv(const Executor& executor) {
  const float offset[] = {0, 0, 0.5F, 0.5F}, weight[] = {2}, bias[] = {1};
  Floats y(2);
  const DeformTensors<float, Layout::nchw> t{
      .input = {.data = row, .shape = row_shape, .strides = {.n = 2, .c = 2, .h = 2, .w = 1}},
      .offset = {offset, {1, 2, 1, 2}},
      .mask = {ones, row_shape, dense_strides(Layout::nchw, row_shape)},
      .output = {y, row_shape}};
  const Weights<float> weights{.data = weight, .shape = {1, 1, 1, 1}};
  EXPECT(deform_conv(t, weights) && take(y, {12, 8}));

  const DeformConvParams params{.stride = {.h = 1, .w = 1},
                                .padding = {.top = 0, .left = 0, .bottom = 0, .right = 0},
                                .dilation = Size2{1, 1},
                                .groups = 1,
                                .offset_groups = 1,
                                .mask_is_logits = false,
                                .activation = Activation::clip,
                                .activation_alpha = 10.0F,
                                .activation_beta = 16.0F};
  EXPECT(deform_conv<Border::clamp>(t, weights, bias, params, executor, Isa::widest));
  EXPECT(take(y, {13, 16}));
  EXPECT(reference::deform_conv(t, weights, bias, params, Border::clamp).sums[1].value == 16);

  const Result<DeformConv<float, Layout::nchw>> op =
      make_deform_conv<float, Layout::nchw, Border::zero>(params, weights.shape, Isa::scalar);
  const Result<Plan> plan = op->plan(row_shape, executor.tasks());
  EXPECT(op.ok() && op.status().ok() && (*op).isa() == Isa::scalar && plan->output == row_shape);
  Bytes packed(op->packed_bytes()), workspace(plan->workspace_bytes);
  EXPECT(op->pack(weight, bias, packed) && op->run(t, packed, workspace, executor));
  EXPECT(take(y, {13, 10}));
  const half half_weight[] = {half(3)};
  EXPECT(op->pack(half_weight, {}, packed) && op->run(t, packed, workspace) && take(y, {16, 12}));

  const Status error = deform_conv(t, weights, {}, {.stride = {0, 1}});
  EXPECT(!error && error.code() == StatusCode::invalid_argument && *error.message() != '\0');
}

void use_v3_and_v4(const Executor& executor) {
  const float offset[] = {1, 0, 1, 0}, offset_mask[] = {1, 0, 1, 1, 0, 1};
  const DcnV3Params params{.kernel = {1, 1},
                           .stride = {1, 1},
                           .padding = Padding{},
                           .dilation = {1, 1},
                           .groups = 1,
                           .offset_scale = 0.5F,
                           .remove_center = false,
                           .softmax = true,
                           .activation = Activation::relu,
                           .activation_alpha = {},
                           .activation_beta = {}};
  Floats y(2);
  const View<const float, Layout::nhwc> input{row, row_shape};
  const DeformTensors<float, Layout::nhwc> v3{
      input, {offset, {1, 2, 1, 2}}, {ones, row_shape}, {y, row_shape}};
  const DcnV4Tensors<float, Layout::nhwc> v4{
      .input = input, .offset_mask = {offset_mask, {1, 3, 1, 2}}, .output = v3.output};
  EXPECT(dcn_v3(v3, params) && take(y, {6, 4}));
  EXPECT(dcn_v4<Border::clamp_inside>(v4, params, executor, Isa::widest) && take(y, {6, 8}));
  EXPECT(reference::dcn_v3(v3, params).sums[0].value == 6);
  EXPECT(reference::dcn_v4(v4, params).shape == row_shape);

  const DcnV3<float, Layout::nhwc> op3 = *make_dcn_v3<float>(params);
  const DcnV4<float, Layout::nhwc> op4 = *make_dcn_v4<float, Layout::nhwc, Border::clamp>(params);
  Bytes workspace3(op3.plan(row_shape)->workspace_bytes);
  Bytes workspace4(op4.plan(row_shape, executor.tasks())->workspace_bytes);
  EXPECT(op3.run(v3, workspace3) && take(y, {6, 4}));
  EXPECT(op4.run(v4, workspace4, executor) && take(y, {6, 8}));

  const half halves[] = {half(4), half::from_bits(0x4800)};
  half out[2];
  const DeformTensors<half, Layout::nhwc, float> mixed{
      {halves, row_shape}, v3.offset, v3.mask, {out, row_shape}};
  EXPECT(dcn_v3(mixed, params) && static_cast<float>(out[0]) == 6 && out[1].bits == 0x4400);
}

void use_attention(const Executor& executor) {
  const Level levels[] = {{.h = 1, .w = 2, .start = 0, .points = 1}};
  const float locations[] = {0.5F, 0.5F, 1, 0.5F};
  constexpr SequenceShape shape{.n = 1, .length = 2, .c = 1};
  Floats y(shape.size());
  const AttentionTensors<float> t{
      .value = {.data = row, .shape = shape, .strides = SequenceStrides{.n = 2, .length = 1}},
      .levels = levels,
      .locations = SequenceView<const float>{locations, {1, 2, 2}},
      .weights = {ones, shape},
      .output = {y, shape}};
  const DeformAttentionParams params{.heads = 1, .softmax = false};
  EXPECT(deform_attention(t, params, executor, Isa::widest) && take(y, {6, 4}));
  EXPECT(reference::deform_attention(t, params).sums[1].value == 4);

  const DeformAttention<float> op = *make_deform_attention<float, Border::zero>(params);
  const Result<SequencePlan> plan = op.plan(shape, 2, executor.tasks());
  Bytes workspace(plan->workspace_bytes);
  EXPECT(plan->output == shape && op.run(t, workspace, executor) && take(y, {6, 4}));
}

void use_sample(const Executor& executor) {
  const float grid[] = {0.5F, 0, 1.5F, 0};
  Floats y(row_shape.size());
  const SampleTensors<float, Layout::nchw> t{
      .input = {row, row_shape}, .grid = {grid, {1, 2, 1, 2}}, .output = {y, row_shape}};
  EXPECT(sample(t) && take(y, {6, 4}));
  EXPECT(sample(t, {Coordinates::normalized}, executor, Isa::widest) && take(y, {8, 0}));
  EXPECT(reference::sample(t, {Coordinates::pixel}).sums[0].value == 6);

  const Result<Sample<float, Layout::nchw>> op = with_border(Border::clamp, []<Border B>() {
    return make_sample<float, Layout::nchw, B>(
        SampleParams{.coordinates = Coordinates::normalized_align_corners});
  });
  Bytes workspace(op->plan(row_shape, {1, 2}, executor.tasks())->workspace_bytes);
  EXPECT(op->run(t, workspace, executor) && take(y, {7, 8}));
}

void use_activations(const Executor& executor) {
  const Floats x{-1, 1};
  Floats y(2);
  EXPECT(swish(x, y) && take(y, {-0.2689414F, 0.7310586F}));
  EXPECT(swish(x, y, 0, executor, Isa::widest) && take(y, {-0.5F, 0.5F}));
  EXPECT(hard_swish(x, y) && take(y, {-1.0F / 3, 2.0F / 3}));
  EXPECT(hard_swish(x, y, 0.25F, 0.5F, executor, Isa::widest) && take(y, {-0.25F, 0.75F}));
  half in_place[] = {half(32)};
  EXPECT(swish(in_place, in_place) && hard_swish(in_place, in_place));
  EXPECT(static_cast<float>(in_place[0]) == 32);
  EXPECT(reference::activate(-2, Activation::leaky_relu, 0.5F) == -1);
}

// Names that the calls above do not use.
[[maybe_unused]] constexpr Activation activations[] = {Activation::none, Activation::sigmoid,
                                                       Activation::swish, Activation::hard_swish,
                                                       Activation::mish};
[[maybe_unused]] constexpr StatusCode codes[] = {StatusCode::ok,
                                                 StatusCode::shape_mismatch,
                                                 StatusCode::buffer_too_small,
                                                 StatusCode::too_large,
                                                 StatusCode::overlap,
                                                 StatusCode::wrong_packing,
                                                 StatusCode::unsupported_isa,
                                                 StatusCode::out_of_memory,
                                                 StatusCode::thread_failure};
static_assert(Isa::sse2 < Isa::avx2 && Isa::avx2 < Isa::avx512 && Isa::neon < Isa::widest);
static_assert(Scalar<half> && OffsetFor<float, half> && sizeof(half) == 2);
static_assert(Executor::max_tasks >= 4096 && Status::max_length >= 239);
static_assert(DCNOPS_VERSION_MAJOR + DCNOPS_VERSION_MINOR + DCNOPS_VERSION_PATCH > 0);

}  // namespace

int main() {
  ThreadPool pool(2);
  EXPECT(pool.status().ok() && pool.size() == 2);
  auto fork_join = [](int count, Task task) {
    for (int i = 0; i < count; ++i) i % 2 == 0 ? task(i) : task.function(task.context, i);
  };
  for (const Executor& executor : {Executor{}, Executor(3, fork_join), pool.executor(),
                                   openmp_executor(), openmp_executor(2)}) {
    use_conv(executor);
    use_v3_and_v4(executor);
    use_attention(executor);
    use_sample(executor);
    use_activations(executor);
  }
  EXPECT(std::strcmp(isa_name(), isa_name(active_isa())) == 0);
  EXPECT(std::strcmp(isa_name(active_isa(Isa::scalar)), "scalar") == 0);
  return failures == 0 ? 0 : 1;
}
