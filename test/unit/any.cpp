// Tensors whose formats are values, and differ from one another.
#include "dcnops/any.hpp"

#include "unit/check.hpp"

namespace dcnops::test {
namespace {

template <class Byte = const std::byte>
AnyView<Byte> any(const Tensor& tensor, Layout layout) {
  return {tensor.bytes().span(),
          {tensor.is_half() ? Type::float16 : Type::float32, layout},
          tensor.shape()};
}

Tensor restored(const Tensor& tensor, const Storage& storage) {
  Tensor result(tensor.shape(), storage);
  result.assign(tensor.values());
  return result;
}

TEST_CASE("Each tensor may have its own type and layout") {
  // Without and with a copy of the input, with and without a product.
  for (const Index stride : {1, 9}) {
    for (const Index groups : {1, 20}) {
      const Problem p{.types = Types::half,
                      .border = Border::clamp,
                      .input = {2, 20, 11, 37},
                      .outputs = 20,
                      .stride = {stride, stride},
                      .groups = groups,
                      .bias = true};
      const Layer layer(p);
      REQUIRE(layer.run().ok());
      for (unsigned choice = 0; choice < 64; ++choice) {
        CAPTURE(stride, groups, choice);
        const auto layout = [&](int bit) { return static_cast<Layout>(choice >> bit & 1); };
        const Tensor x = restored(layer.input, {layout(0), true}),
                     y(layer.output.shape(), {layout(1), true});
        const Tensor offset = restored(layer.offset, {layout(2), (choice & 16) != 0});
        const Tensor mask = restored(layer.mask, {layout(3), (choice & 32) != 0});
        const auto op = make_any_deform_conv<float, half>(p.conv_params(), p.weights_shape(),
                                                          {{Type::float16, layout(0)}, p.border});
        const Bytes packed(op->packed_bytes()), workspace(op->plan(p.input)->workspace_bytes);
        REQUIRE(op->pack({layer.weights.bytes().span(), layer.bias.bytes().span(), Type::float16},
                         packed.span())
                    .ok());
        REQUIRE(op->run({any(x, layout(0)), any(offset, layout(2)), any(mask, layout(3)),
                         any<std::byte>(y, layout(1))},
                        packed.span(), workspace.span())
                    .ok());
        CHECK((y.values() == layer.output.values()));
      }
    }
  }
}

TEST_CASE("A format that does not suit the operator is refused") {
  constexpr StatusCode invalid = StatusCode::invalid_argument;
  check_error(make_any_sample<float>({}, {{Type::float16}}).status(), invalid,
              "input: its type, float16, is not among this call's template arguments");
  check_error(make_any_sample<float>({}, {{static_cast<Type>(7)}}).status(), invalid,
              "input: 7 is not one of Type's values");
  check_error(make_any_sample<float>({}, {.border = static_cast<Border>(3)}).status(), invalid,
              "border: 3 is not one of Border's values");
  check_error(make_any_deform_attention<float>({}, {}).status(), invalid,
              "value: must be NHWC, with each token's channels adjacent");

  const Tensor x({1, 2, 2, 2}, {}), grid({1, 2, 1, 1}, {}), y({1, 2, 1, 1}, {});
  const AnySampleTensors good{any(x, nchw), any(grid, Layout::nhwc), any<std::byte>(y, nchw)};
  const auto refuses = [&](auto change, const char* message) {
    AnySampleTensors t = good;
    change(t);
    check_error(make_any_sample<float, half>({}, {})->run(t, {}), invalid, message);
  };
  refuses([](auto& t) { t.input.format.layout = Layout::nhwc; },
          "input: must be float32 NCHW, as the operator was made for, but is float32 NHWC");
  refuses([](auto& t) { t.output.format.type = Type::float16; },
          "output: must have the input's type, float32");
  refuses([](auto& t) { t.grid.format.layout = static_cast<Layout>(2); },
          "grid: 2 is not one of Layout's values");
  refuses([&](auto& t) { t.grid.data = x.bytes().span().subspan(2); },
          "grid: its address must be a multiple of 4 for float32");
  check_error(any_swish<float>(Type::float32, x.bytes().span().first(6), y.bytes().span().first(6)),
              StatusCode::shape_mismatch, "input: 6 bytes are no whole number of float32");
}

TEST_CASE("Attention's references are checked against its levels and its box_scale") {
  Layer layer({.op = Op::attention,
               .input = {1, 4, 1, 5},
               .levels = {{2, 2, 0, 1}, {1, 1, 4, 1}},
               .grid = {1, 3},
               .origin = detail::Origin::box});
  layer.references = layer.references.relabelled({1, 6, 1, 3}, {});
  check_error(layer.run(), StatusCode::shape_mismatch,
              "references: the shape (n, length, c) must be (1, 3, 8), but is (1, 3, 6)");
  layer.references = {};
  check_error(layer.run(), StatusCode::invalid_argument,
              "references: are absent, but box_scale is set");
}

}  // namespace
}  // namespace dcnops::test
