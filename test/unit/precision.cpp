// The narrow products: their errors, their extremes, and who gets which.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

#include "dcnops/dcnops.hpp"
#include "dcnops/detail/kernel/move/queue.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

using detail::Product;

/// Against the full product, as the RMS of the difference over the RMS of the output.
double error_of(Isa isa, const Layer& layer) {
  Layer full = layer;
  full.problem.product = nullptr;
  run_on(isa, full);
  const std::vector<float> expected = full.output.values();
  run_on(isa, layer);
  return relative_error(layer.output.values(), expected);
}

Problem usual(const Product& product) {
  return {.input = {1, 72, 3, 5},
          .outputs = 28,
          .kernel = k3,
          .padding = {1, 1, 1, 1},
          .spread = 0.5F,
          .product = &product};
}

/// Multiplies one channel of a tensor, or with -1 all of them.
void scale(const Tensor& tensor, float factor, Index channel = -1) {
  reference::for_each_element(tensor.shape(), [&](Index n, Index c, Index y, Index x) {
    if (channel < 0 || c == channel) tensor.set(n, c, y, x, tensor.get(n, c, y, x) * factor);
  });
}

TEST_CASE("Each narrow product agrees with the reference on random layers", "[precision]") {
  std::uint32_t seed = 100;
  for_every_product([&](Isa isa, const Product& product) {
    for (int turn = 0; turn < 12; ++turn) {
      const Layer layer(dense_problem(seed++, product));
      INFO(layer.problem.describe());
      run_on(isa, layer);
      check_output(layer);
    }
  });
}

TEST_CASE("Each narrow product keeps its bound at any scale, and beside a huge channel",
          "[precision]") {
  for_every_product([](Isa isa, const Product& product) {
    const auto check = [&](const char* what, auto change) {
      INFO(what);
      const Layer layer(usual(product));
      change(layer);
      const double error = error_of(isa, layer);
      CHECK((error > 0 && error < stated_bound(product)));
    };
    check("as it is", [](const Layer&) {});
    check("huge", [](const Layer& l) { scale(l.input, 1e35F); });
    check("tiny", [](const Layer& l) { scale(l.input, 1e-30F); });
    check("huge weights", [](const Layer& l) { scale(l.weights, 1e30F); });
    check("a huge channel", [](const Layer& l) { scale(l.input, 1e6F, 3); });
    check("a huge channel with tiny weights", [](const Layer& l) {
      scale(l.input, 1e20F, 3);
      scale(l.weights, 1e-20F, 3);
    });
    check("a huge channel without weights", [](const Layer& l) {
      scale(l.input, 1e20F, 3);
      scale(l.weights, 0, 3);
    });
    // The sums are then as large as they can be.
    for (const float sign : {1.0F, -1.0F}) {
      Problem p = usual(product);
      p.mask = false;
      p.spread = 0;
      const Layer layer(p);
      layer.input.fill([] { return 3.0F; });
      layer.weights.fill([=] { return sign; });
      CHECK(error_of(isa, layer) < stated_bound(product));
    }
  });
}

TEST_CASE("A layer of many chunks does not overflow", "[precision]") {
  for_every_product([](Isa isa, const Product& product) {
    const Layer layer({.input = {1, 80'000, 1, 1},
                       .outputs = 2,
                       .mask = false,
                       .spread = 0,
                       .product = &product});
    layer.input.fill([] { return 1.0F; });
    layer.weights.fill([] { return 1.0F; });
    CHECK(error_of(isa, layer) < stated_bound(product));
  });
}

TEST_CASE("Rows or weights of zeros give the bias exactly", "[precision]") {
  for_every_product([](Isa isa, const Product& product) {
    for (const auto tensor : {&Layer::input, &Layer::weights}) {
      Problem p = usual(product);
      p.bias = true;
      const Layer layer(p);
      scale(layer.*tensor, 0);
      run_on(isa, layer);
      int wrong = 0;
      reference::for_each_element(layer.output.shape(), [&](Index n, Index c, Index y, Index x) {
        wrong += layer.output.get(n, c, y, x) != layer.bias.get(0, c, 0, 0) ? 1 : 0;
      });
      CHECK(wrong == 0);
    }
  });
}

TEST_CASE("A NaN or an infinity reaches its own pixel or output, and no other", "[precision]") {
  for_every_product([](Isa isa, const Product& product) {
    for (const float bad : {nan, -nan, inf, -inf}) {
      const Layer layer(usual(product));
      layer.input.fill([] { return 1.0F; });
      run_on(isa, layer);
      const std::vector<float> before = layer.output.values();
      layer.mask.set(0, 4, 1, 2, bad);
      // Inside the map and off its pixels, an infinite factor meets no 0 and stays infinite.
      for (const Index channel : {8, 9}) layer.offset.set(0, channel, 1, 2, 0.5F);
      run_on(isa, layer);
      const std::vector<float> after = layer.output.values();
      int wrong = 0;
      for (std::size_t i = 0; i < after.size(); ++i) {
        wrong += (i % 15 == 7 ? !std::isnan(after[i]) : after[i] != before[i]) ? 1 : 0;
      }
      CHECK(wrong == 0);

      for (const auto tensor : {&Layer::input, &Layer::weights}) {
        const Layer spoiled(usual(product));
        (spoiled.*tensor).set(0, 70, 0, 0, bad);
        run_on(isa, spoiled);
        check_output(spoiled);
      }
    }
  });
}

TEST_CASE("A narrow product has the same bits for any tasks, layout and route", "[precision]") {
  auto serial = [](int count, Task task) { Executor{}(count, task); };
  for_every_product([&](Isa isa, const Product& product) {
    Problem p = usual(product);
    const Layer layer(p);
    run_on(isa, layer);
    p.layout = Layout::nhwc;
    p.tuning = {.cached_bytes = 64, .chunk_depth = 64};
    const Layer other(p);
    run_on(isa, other, Executor(5, serial));
    CHECK((other.output.values() == layer.output.values()));
  });
}

TEST_CASE("Each instruction gives its twin's bits", "[precision]") {
  constexpr int pixels = 14, depth = 160, stride = detail::column_stride(detail::encoded_depth);
  int compared = 0;
  std::mt19937 bits;
  for (const Isa isa : available_isas()) {
    for (const Product* real : real_products(isa)) {
      INFO(product_name(real->id) << " on " << isa_name(isa));
      const auto size = static_cast<std::size_t>(real->panel_outputs);
      // Any codes, also those that saturate or wrap. Halves stay below 2, and so finite.
      const std::uint32_t allowed = real->encoding == detail::Encoding::halves ? 0xbfffbfffU : ~0U;
      std::vector<float> columns(pixels * stride), block(size * depth), zeros(size);
      for (auto* codes : {&columns, &block}) {
        for (float& word : *codes) {
          const auto random = static_cast<std::uint32_t>(bits()) & allowed;
          std::memcpy(&word, &random, sizeof word);
        }
      }
      // With these scales, a sum is its codes' sum.
      std::fill_n(block.begin(), size, 1.0F);
      std::fill_n(block.data() + size, size, 0.0F);
      for (int pixel = 0; pixel < pixels; ++pixel) {
        std::memcpy(columns.data() + pixel * stride + detail::encoded_depth,
                    std::array{1.0F, 0.0F}.data(), 8);
      }
      const auto sums_of = [&](const Product& product) {
        detail::LineQueue queue;
        queue.reset(false);
        std::vector<float> sums(pixels * size);
        product.multiply({columns.data(),
                          reinterpret_cast<std::byte*>(block.data()),
                          {zeros.data(), 0},
                          sums.data(),
                          pixels,
                          depth,
                          real->panel_outputs,
                          nullptr,
                          nullptr,
                          &queue});
        return sums;
      };
      for (const Product* twin : twins()) {
        if (twin->id != real->id) continue;
        CHECK((sums_of(*real) == sums_of(*twin)));
        ++compared;
      }
    }
  }
  if (compared == 0) SKIP("this CPU has no narrow product");
}

/// By the compiler's own detection, or as the script that emulates a CPU states them.
std::string expected_products() {
  if (const char* const stated = std::getenv("DCNOPS_TEST_PRODUCTS")) return stated;
#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)
  if (active_isa() == Isa::avx512 && __builtin_cpu_supports("avx512vnni"))
    return "vpdpwssd vpdpbusd";
#endif
  return "";
}

TEST_CASE("A precision permits the fastest product, which the operator reports",
          "[precision][brief]") {
  const auto make = [](Precision precision, Shape weights = {256, 256, 3, 3}, Index groups = 1) {
    return make_deform_conv<float, nchw>({.groups = groups, .precision = precision}, weights);
  };
  for (const Precision allowed : {Precision::full, Precision::bits16, Precision::bits8}) {
    CHECK(make(allowed)->precision() <= allowed);
    CHECK((make(allowed)->precision() == Precision::full) ==
          (std::string(make(allowed)->product_name()) == "float32"));
    CHECK(make(allowed, {4, 3, 1, 1})->precision() == Precision::full);
    CHECK(make(allowed, {256, 1, 3, 3}, 256)->precision() == Precision::full);
  }
  check_error(make(static_cast<Precision>(3)).status(), StatusCode::invalid_argument,
              "precision: 3 is not one of full, bits16 and bits8");
  const std::string chosen = std::string(make(Precision::bits16)->product_name()) + " " +
                             make(Precision::bits8)->product_name();
  if (const std::string expected = expected_products(); !expected.empty())
    CHECK(chosen == expected);

  Problem p{.input = {1, 64, 2, 2},
            .outputs = 64,
            .kernel = k3,
            .padding = {1, 1, 1, 1},
            .precision = Precision::bits8};
  const Layer layer(p);
  check_on_every_isa(layer, layer.expected());
}

TEST_CASE("Weights that were packed for another product are refused", "[precision]") {
  if (twins().empty()) SKIP("this build has no narrow product");
  Layer layer(usual(*twins().front()));
  const Prepared narrow = layer.prepare();
  layer.problem.product = nullptr;
  const Prepared full = layer.prepare();
  std::copy_n(narrow.packed.span().data(), narrow.packed.span().size(), full.packed.span().data());
  check_error(
      full.run({}), StatusCode::wrong_packing,
      "packed: was packed for the product vpdpbusd, but this operator has float32; pack it again");
}

}  // namespace
}  // namespace dcnops::test
