// Reads a layer's numbered parameters. The ids are DeformableConv2D's wherever it has one.
#pragma once

#include <paramdict.h>

#include <iterator>

#include "dcnops/core/params.hpp"
#include "dcnops/detail/base/error.hpp"

namespace dcnops::detail::in_ncnn {

/// Keeps the first error. ncnn's own getters answer a wrong type with the default, in silence.
class Params {
 public:
  explicit Params(const ncnn::ParamDict& pd) : pd_(pd) {}

  [[nodiscard]] const Status& status() const { return status_; }

  int integer(int id, int fallback) {
    return has(id, untyped, int_value, int_value, "an integer") ? pd_.get(id, fallback) : fallback;
  }

  /// An integer from 0 to `last`, by default 0.
  int choice(int id, int last) {
    const int value = integer(id, 0);
    if (value >= 0 && value <= last) return value;
    fail(id, "must be from 0 to ", last, ", but is ", value);
    return 0;
  }

  bool flag(int id) { return choice(id, 1) != 0; }

  float number(int id, float fallback) {
    if (!has(id, untyped, int_value, float_value, "a number")) return fallback;
    return pd_.type(id) == int_value ? static_cast<float>(pd_.get(id, 0)) : pd_.get(id, fallback);
  }

  /// Empty when absent. Read it as ints.
  ncnn::Mat integers(int id) {
    if (!has(id, untyped_array, int_array, int_array, "an array of integers")) return {};
    return pd_.get(id, ncnn::Mat());
  }

  /// The width has this id, and the height, which defaults to it, that id plus 10.
  Size2 size(int id, int fallback) {
    const int w = integer(id, fallback);
    return {integer(id + 10, w), w};
  }

  Border border() { return static_cast<Border>(choice(17, 2)); }

  /// Fills in what DeformConvParams and DcnV3Params share.
  template <class OpParams>
  void window_and_activation(OpParams& params) {
    params.dilation = size(2, 1);
    params.stride = size(3, 1);
    const int left = integer(4, 0);
    const int top = integer(14, left);
    params.padding = {top, left, integer(16, top), integer(15, left)};
    params.groups = integer(7, 1);

    // ncnn's seven, and then ours.
    constexpr struct {
      Activation activation;
      int values;
    } kinds[] = {{Activation::none, 0},       {Activation::relu, 0},    {Activation::leaky_relu, 1},
                 {Activation::clip, 2},       {Activation::sigmoid, 0}, {Activation::mish, 0},
                 {Activation::hard_swish, 2}, {Activation::swish, 0}};
    const auto [activation, values] = kinds[choice(9, static_cast<int>(std::size(kinds)) - 1)];
    params.activation = activation;
    if (values > 0) params.activation_alpha = element(10, 0);
    if (values > 1) params.activation_beta = element(10, 1);
  }

 private:
  /// What ParamDict::type returns. A binary .param file has no types.
  enum Type { absent, untyped, int_value, float_value, untyped_array, int_array, float_array };

  template <class... Parts>
  void fail(int id, Parts... parts) {
    if (status_) status_ = error(StatusCode::invalid_argument, "parameter ", id, ": ", parts...);
  }

  bool has(int id, Type binary, Type first, Type last, const char* kind) {
    const int type = pd_.type(id);
    if (type == binary || (type >= first && type <= last)) return true;
    if (type != absent) fail(id, "must be ", kind);
    return false;
  }

  float element(int id, int index) {
    const bool given = has(id, untyped_array, int_array, float_array, "an array of numbers");
    const ncnn::Mat array = given ? pd_.get(id, ncnn::Mat()) : ncnn::Mat();
    if (index >= array.w) {
      fail(id, "lacks the activation's value ", index + 1);
      return 0;
    }
    if (pd_.type(id) == int_array) return static_cast<float>(array.row<const int>(0)[index]);
    return array.row(0)[index];
  }

  const ncnn::ParamDict& pd_;
  Status status_;
};

}  // namespace dcnops::detail::in_ncnn
