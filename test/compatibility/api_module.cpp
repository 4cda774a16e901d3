// The whole module, as it was first released. Never edit this file: it stands for programs that
// others have written.
#include <dcnops/dcnops.hpp>
#include <vector>

using namespace dcnops;

int main() {
  // At the first pixel dx is 4 / 32 + 1 / 8, and the mask's logit 0.
  const std::vector<float> x{4, 8}, offset_weights{0, 1.0F / 32, 0}, offset_bias{0, 0.125F, 0};
  const std::vector<float> weights{2}, bias{1};
  std::vector<float> y(1);
  const Shape one{1, 1, 1, 1};
  const DeformConvParams params{.stride = {1, 2}, .mask_is_logits = true};
  const ModuleTensors<float, Layout::nchw> t{.input = {x, {1, 1, 1, 2}}, .output = {y, one}};
  const auto is_right = [&](const Status& status) {
    const bool right = status.ok() && y[0] > 5.9999F && y[0] < 6.0001F;
    y[0] = 0;
    return right;
  };
  if (!is_right(deform_module(t, {offset_weights, {3, 1, 1, 1}}, offset_bias, {weights, one}, bias,
                              params))) {
    return 1;
  }

  const Result<DeformModule<float, Layout::nchw>> op =
      make_deform_module<float, Layout::nchw, Border::zero>(params, one);
  std::vector<std::byte> packed(op->packed_bytes());
  std::vector<std::byte> workspace(op->plan(t.input.shape, 1)->workspace_bytes);
  if (!op->pack(offset_weights, offset_bias, weights, bias, packed)) return 2;
  if (!is_right(op->run(t, packed, workspace))) return 3;

  const Result<AnyDeformModule> any = make_any_deform_module<float>(params, one, {});
  if (any->offset_weights_shape() != Shape{3, 1, 1, 1}) return 4;
  const auto bytes = [](const std::vector<float>& v) { return std::as_bytes(std::span(v)); };
  if (!any->pack({bytes(offset_weights), bytes(offset_bias)}, {bytes(weights), bytes(bias)},
                 packed))
    return 5;
  const AnyModuleTensors views{.input = any_view(t.input), .output = any_view(t.output)};
  return is_right(any->run(views, packed, workspace)) ? 0 : 6;
}
