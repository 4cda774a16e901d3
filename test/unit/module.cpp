// What is particular to the whole module: its offsets, their forms and their bands.
#include <random>

#include "dcnops/dcnops.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

Problem module_of(const Shape& input, Index outputs) {
  return {
      .input = input, .outputs = outputs, .kernel = k3, .padding = {1, 1, 1, 1}, .is_module = true};
}

TEST_CASE("Modules agree with the reference", "[random]") {
  for (std::uint32_t seed = 0, checked = 0; checked < 60; ++seed) {
    const Problem problem = as_module(random_problem(Op::conv, seed));
    if (problem.cost() > 1'500'000) continue;
    const Layer layer(problem);
    check_on_every_isa(layer, layer.expected());
    ++checked;
  }
}

TEST_CASE("So do those with many channels, many offsets, or small groups", "[random]") {
  Problem deep = module_of({1, 150, 7, 9}, 3), many = module_of({2, 12, 9, 7}, 4);
  deep.logits = many.logits = true;
  many.offset_groups = 6;
  Problem depthwise = module_of({1, 20, 7, 9}, 20), clustered = module_of({1, 20, 7, 9}, 40);
  depthwise.groups = clustered.groups = 20;
  clustered.offset_groups = 2;
  for (Problem problem : {deep, many, depthwise, clustered}) {
    check_route("Winograd offsets from framed slabs", problem);
    problem.stride = {2, 1};
    check_route("direct offsets from framed slabs", problem);
  }
}

TEST_CASE("A module gives the values of its two layers", "[identities]") {
  for (const Index stride : {1, 2}) {
    Problem p = module_of({1, 6, 9, 11}, 5);
    p.stride = {stride, stride};
    p.offset_groups = 2;
    p.logits = true;
    const Layer whole(p);
    require_ok(whole.run());

    // Zero offsets make the first a plain convolution.
    p.is_module = p.logits = p.mask = false;
    p.outputs = 54;
    p.spread = 0;
    Layer first(p);
    first.input = whole.input;
    first.weights = whole.offset_weights;
    first.bias = whole.offset_bias;
    require_ok(first.run());

    p.logits = p.mask = true;
    p.outputs = 5;
    Layer second(p);
    second.input = whole.input;
    second.weights = whole.weights;
    const std::vector<float> made = first.output.values();
    const auto split = made.begin() + std::ssize(made) / 3 * 2;
    second.offset.assign({made.begin(), split});
    second.mask.assign({split, made.end()});
    require_ok(second.run());
    CHECK(relative_error(whole.output.values(), second.output.values()) < 1e-5);
  }
}

/// The largest error of the offsets' dy, in pixels. Channel 0 holds each pixel's row and makes no
/// offset, and output p is its sample at point p, which `clamp` keeps on the map.
double offset_error(Isa isa, Index channels, float spread, float outlier = 0) {
  Problem p = module_of({1, channels, 21, 10}, 9);
  p.border = Border::clamp;
  const Layer layer(p);
  std::mt19937 bits;
  const auto uniform = [&] { return static_cast<float>(bits() >> 8) * 0x1p-23F - 1; };
  layer.input.fill(uniform);
  layer.offset_weights.fill(
      [&] { return uniform() * spread / std::sqrt(static_cast<float>(channels)); });
  layer.weights.fill([] { return 0.0F; });
  reference::for_each_element({18, 1, 3, 3}, [&](Index o, Index, Index i, Index j) {
    layer.offset_weights.set(o, 0, i, j, 0);
    // Only the centre sees the outlier's channel.
    if (outlier != 0 && (i != 1 || j != 1)) layer.offset_weights.set(o, 1, i, j, 0);
    if (o == i * 3 + j) layer.weights.set(o, 0, i, j, 1);
  });
  reference::for_each_element({1, 1, 21, 10}, [&](Index, Index, Index y, Index x) {
    layer.input.set(0, 0, y, x, static_cast<float>(y - 10));
  });
  if (outlier != 0) layer.input.set(0, 1, 9, 5, outlier);
  REQUIRE(layer.prepare(isa).route.starts_with("Winograd"));
  run_on(isa, layer);
  const std::vector<float> actual = layer.output.values();
  const reference::Output expected = layer.expected();
  double error = 0;
  for (std::size_t i = 0; i < actual.size(); ++i)
    error = std::max(error, std::abs(actual[i] - expected.sums[i].value));
  return error;
}

TEST_CASE("Winograd's offsets are within 1e-4 pixels, even beside a huge value", "[numbers]") {
  for_every_isa([](Isa isa) {
    CHECK(offset_error(isa, 16, 2) < 2e-5);
    CHECK(offset_error(isa, 256, 8) < 1e-4);
    for (const float outlier : {1e3F, 1e6F, 1e30F}) CHECK(offset_error(isa, 16, 2, outlier) < 1e-4);
  });
}

TEST_CASE("A value that is not finite reaches the pixels that it would in two layers",
          "[numbers]") {
  Problem p = module_of({1, 3, 14, 13}, 1);
  p.logits = true;  // a NaN offset samples 0, but a NaN mask shows
  p.spread = 0.5F;
  for (const float spoiler : {nan, inf, -inf}) {
    const Layer layer(p);
    layer.input.set(0, 1, 4, 7, spoiler);
    REQUIRE(layer.prepare().route.starts_with("Winograd"));
    const reference::Output expected = layer.expected();
    CHECK(std::ranges::count_if(expected.sums, [](auto sum) { return !std::isfinite(sum.value); }) <
          30);
    check_on_every_isa(layer, expected);
  }
  const Layer layer(p);
  layer.offset_weights.set(4, 2, 0, 1, inf);
  check_on_every_isa(layer, layer.expected());
}

TEST_CASE("Neither bands nor tasks change a module's bits", "[identities]") {
  auto backwards = [](int count, Task task) {
    while (count > 0) task(--count);
  };
  for (Problem p : {module_of({2, 5, 23, 30}, 3), module_of({1, 2, 6, 790}, 2)}) {
    p.logits = true;
    for (const Index stride : {1, 2}) {
      p.stride.h = stride;
      Layer layer(p);
      layer.input.set(0, 0, 3, 9, 1000);  // whose blocks are summed directly
      for_every_isa([&](Isa isa) {
        layer.problem.tuning = {};
        run_on(isa, layer);
        const std::vector<std::byte> whole = bits_of(layer.output);
        for (const int tasks : {1, 3, 7}) {
          layer.problem.tuning.offset_bytes = 5000;
          CHECK(layer.prepare(isa, tasks).route.ends_with("in bands"));
          run_on(isa, layer, Executor(tasks, backwards));
          CHECK(has_bits(layer.output, whole));
        }
      });
    }
  }
}

TEST_CASE("A narrow product leaves the offsets in float", "[precision]") {
  Problem p = module_of({1, 32, 8, 9}, 32);
  p.spread = 6;
  const Layer full(p);
  require_ok(full.run());
  for_every_product([&](Isa isa, const detail::Product& product) {
    p.product = &product;
    const Layer layer(p);
    run_on(isa, layer);
    CHECK(relative_error(layer.output.values(), full.output.values()) < stated_bound(product));
  });
}

TEST_CASE("A module's workspace keeps its bound, and grows with each extent and the tasks") {
  std::mt19937 bits;
  const auto up_to = [&](Index most) { return 1 + static_cast<Index>(bits()) % most; };
  const auto any_size = [&](int power) { return up_to(Index{1} << up_to(power)); };
  const std::vector<Isa> isas = available_isas();
  int shrank = 0, exceeded = 0;
  for (std::size_t turn = 0; turn < 2000; ++turn) {
    const Options options{.input = {static_cast<Type>(bits() % 2), static_cast<Layout>(bits() % 2)},
                          .max_isa = isas[turn % isas.size()]};
    const Index groups = any_size(8), k = up_to(3), step = up_to(2);
    const Shape large{1, groups * any_size(5), any_size(10), any_size(10)};
    const Shape small{1, large.c, std::max<Index>(large.h - any_size(8), 1), large.w};
    const auto op =
        make_any_deform_module<float, half>({.stride = {step, step},
                                             .padding = {1, 1, 1, 1},
                                             .offset_groups = groups,
                                             .mask_is_logits = true,
                                             .precision = static_cast<Precision>(bits() % 3)},
                                            {any_size(11), large.c, k, k}, options);
    const auto tasks = static_cast<int>(up_to(4));
    const Result<Plan> most = op->plan(large, tasks);
    const Result<Plan> less = op->plan(small, static_cast<int>(up_to(tasks)));
    if (outgrows_pointers(op.status()) || outgrows_pointers(most.status())) continue;
    REQUIRE((most && less));
    const std::size_t image = large.size() * (options.input.type == Type::float32 ? 4 : 2);
    shrank += less->workspace_bytes > most->workspace_bytes ? 1 : 0;
    exceeded += most->workspace_bytes > image + 1'000'000 + 600'000U * unsigned(tasks) ? 1 : 0;
  }
  CHECK(shrank == 0);
  CHECK(exceeded == 0);
}

TEST_CASE("A module names each mistake") {
  const Shape weights{2, 4, 3, 3};
  const std::vector<float> w(weights.size()), v1(18 * 36), x(4 * 25);
  std::vector<float> y(2 * 9);
  const ModuleTensors<float, nchw> t{{x, {1, 4, 5, 5}}, {y, {1, 2, 3, 3}}};
  check_error(deform_module(t, {v1, {18, 4, 3, 3}}, {}, {w, weights}, {}, {.mask_is_logits = true}),
              StatusCode::shape_mismatch,
              "offset_weights: the shape must be (27, 4, 3, 3) with mask_is_logits, but is (18, 4, "
              "3, 3)");
  check_error(deform_module(t, {v1, {18, 4, 3, 3}}, w, {w, weights}), StatusCode::shape_mismatch,
              "offset_bias: must have 18 elements, but has 72");
  check_error(deform_module(t, {v1, {18, 4, 3, 3}}, y, {w, weights}), StatusCode::overlap,
              "output: must not overlap offset_bias, but 72 of its 72 bytes do");
  check_error(make_deform_module<float, nchw>({.offset_groups = 500}, {1, 500, 3, 3}).status(),
              StatusCode::too_large,
              "offset_weights: must have at most 8192 outputs, but the shape is (9000, 500, 3, 3)");

  const auto op = make_deform_module<float, nchw>({}, weights);
  CHECK(op->offset_weights_shape() == Shape{18, 4, 3, 3});
  const Bytes packed(2 * op->packed_bytes()), workspace(op->plan(t.input.shape)->workspace_bytes);
  const auto run = [&] { return op->run(t, packed.span(), workspace.span()); };
  check_error(op->pack(w, {}, w, {}, packed.span()), StatusCode::buffer_too_small,
              "offset_weights: needs 648 elements, but the span has 72");
  require_ok(make_deform_conv<float, nchw>({}, weights)->pack(w, {}, packed.span()));
  check_error(run(), StatusCode::wrong_packing,
              "packed: holds no packed weights of a module; call pack first");
  require_ok(make_deform_module<float, nchw>({.stride = {2, 2}}, weights)
                 ->pack(v1, {}, w, {}, packed.span()));
  check_error(run(), StatusCode::wrong_packing,
              "packed: was packed for another window or instruction set; pack it again");
  require_ok(op->pack(v1, {}, w, {}, packed.span()));
  require_ok(run());
  CHECK(op->run(t, packed.span().first(op->packed_bytes() - 1), workspace.span()).code() ==
        StatusCode::buffer_too_small);
  const DeformModule<float, nchw> empty;
  CHECK(empty.run(t, packed.span(), workspace.span()).code() == StatusCode::invalid_argument);
  CHECK(empty.pack(v1, {}, w, {}, packed.span()).code() == StatusCode::invalid_argument);
}

}  // namespace
}  // namespace dcnops::test
