// A program that was compiled against the first dcnops.h, with that header's numbers and layouts
// written out. Never edit this file.
#include <cstddef>
#include <cstdint>
#include <vector>

using std::int32_t, std::int64_t, std::size_t;

struct Options {
  size_t size = sizeof(Options);
  int32_t type = 0, layout = 1, border = 1, max_isa = 255;
};

struct Conv {
  size_t size = sizeof(Conv);
  int64_t weights[4] = {1, 1, 1, 1}, stride[2] = {1, 2}, padding[4] = {}, dilation[2] = {1, 1};
  int64_t groups = 1, offset_groups = 1;
  int32_t mask_is_logits = 1, precision = 0, activation = 2;
  const float *alpha = nullptr, *beta = nullptr;
};

struct V3 {
  size_t size = sizeof(V3);
  int64_t kernel[2] = {1, 1}, stride[2] = {1, 2}, padding[4] = {}, dilation[2] = {1, 1}, groups = 1;
  float offset_scale = 2;
  int32_t remove_center = 0, softmax = 1, activation = 0;
  const float *alpha = nullptr, *beta = nullptr;
};

struct Attention {
  size_t size = sizeof(Attention);
  int64_t heads = 1;
  int32_t softmax = 1;
  const float* box_scale = nullptr;
};

struct Sample {
  size_t size = sizeof(Sample);
  int32_t coordinates = 2, reserved = 0;
};

struct Tensor {
  size_t size;
  const void* data;
  size_t bytes;
  int32_t type, layout, channel_block;
  int64_t shape[4], strides[4];
};

struct Call {
  size_t size;
  const Tensor *input, *offset, *mask, *references, *output;
  const int64_t* levels;
  size_t level_count;
  const void* packed;
  size_t packed_bytes;
  void* workspace;
  size_t workspace_bytes;
  const void* threads;
};

extern "C" {
int32_t dcnops_create_deform_conv(const Conv*, const Options*, void**, char*);
int32_t dcnops_create_dcn_v3(const V3*, const Options*, void**, char*);
int32_t dcnops_create_deform_attention(const Attention*, const Options*, void**, char*);
int32_t dcnops_create_sample(const Sample*, const Options*, void**, char*);
size_t dcnops_packed_bytes(const void*);
int32_t dcnops_pack(const void*, int32_t, const void*, size_t, const void*, size_t, void*, size_t,
                    char*);
int32_t dcnops_plan(const void*, const int64_t*, const int64_t*, int32_t, int64_t*, size_t*, char*);
int32_t dcnops_run(const void*, const Call*, char*);
void dcnops_destroy(void*);
}

namespace {

Tensor row_of(const float* data, int64_t channels, int64_t width = 1) {
  return {
      sizeof(Tensor),          data, sizeof(float) * static_cast<size_t>(channels * width), 0, 1, 1,
      {1, channels, 1, width}, {}};
}

/// The output for the row [4, 8], one point and a logit of 0.
template <class Params, class Create>
float run(Create create, float first, float second, bool has_mask, const int64_t* level = nullptr) {
  const Params params;
  const Options options;
  const float x[] = {4, 8}, offset[] = {first, second}, logit = 0, weight = -100;
  const int64_t grid[] = {1, 1};
  float y = 0;
  void* op = nullptr;
  if (create(&params, &options, &op, nullptr) != 0) return 0;
  Tensor tensors[] = {row_of(x, 1, 2), row_of(offset, 2), row_of(&logit, 1), row_of(&y, 1)};
  size_t bytes = 0;
  dcnops_plan(op, tensors[0].shape, grid, 1, tensors[3].shape, &bytes, nullptr);
  std::vector<char> packed(dcnops_packed_bytes(op)), workspace(bytes);
  dcnops_pack(op, 0, &weight, sizeof weight, nullptr, 0, packed.data(), packed.size(), nullptr);
  const Call call{sizeof call,
                  tensors,
                  tensors + 1,
                  has_mask ? tensors + 2 : nullptr,
                  nullptr,
                  tensors + 3,
                  level,
                  level != nullptr ? 1U : 0U,
                  packed.data(),
                  packed.size(),
                  workspace.data(),
                  bytes,
                  nullptr};
  dcnops_run(op, &call, nullptr);
  dcnops_destroy(op);
  return y;
}

}  // namespace

int main() {
  const int64_t level[] = {1, 2, 0, 1};
  const bool right =
      run<Conv>(dcnops_create_deform_conv, 0, 9, true) == -400 * 0.01F &&
      run<V3>(dcnops_create_dcn_v3, 0.25F, 0, true) == 6 &&
      run<Attention>(dcnops_create_deform_attention, 0.625F, 0.5F, true, level) == 7 &&
      run<Sample>(dcnops_create_sample, -0.5F, 0, false) == 5;
  return right ? 0 : 1;
}
