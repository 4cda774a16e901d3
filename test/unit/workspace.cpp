// What a plan asks for.
#include <random>

#include "dcnops/dcnops.hpp"
#include "unit/check.hpp"

namespace dcnops::test {
namespace {

TEST_CASE("The workspace is one image and 0.6 MB per task, whatever the kernel") {
  const Shape input{4, 64, 384, 384};  // an image is several times any copy that stays cached
  for (const Isa isa : available_isas()) {
    for (const Shape weights : {Shape{256, 64, 7, 7}, {9000, 64, 1, 1}, {8, 64, 99, 99}}) {
      const auto planar = make_deform_conv<float, Layout::nchw>({}, weights, isa)->plan(input, 2);
      const auto pixels = make_deform_conv<float, Layout::nhwc>({}, weights, isa)->plan(input, 2);
      if (outgrows_pointers(planar.status())) continue;
      REQUIRE((planar && pixels));
      CHECK(planar->workspace_bytes < input.size() / 4 * sizeof(float) + 2'000'000);
      CHECK(pixels->workspace_bytes < input.size() / 4 * sizeof(float) / 2);  // it is read in place
    }
  }
  const auto bytes = [&](Size2 kernel) {
    return make_dcn_v3<float>({.kernel = kernel, .groups = 4})->plan(input)->workspace_bytes;
  };
  CHECK(bytes({3, 3}) > 0);
  CHECK(bytes({3, 3}) == bytes(sizeof(void*) > 4 ? Size2{31, 31} : Size2{5, 5}));
}

TEST_CASE("Frames and widening keep the workspace within its documented bound") {
  const auto check = [](const auto& op, const Shape& input, std::size_t element_bytes) {
    const Result<Plan> plan = op->plan(input, 2);
    if (outgrows_pointers(plan.status())) return;
    REQUIRE(plan);
    CHECK(plan->workspace_bytes <= input.size() * element_bytes + 1'000'000 + 2 * 600'000);
  };
  for (const Index c : {3, 64, 510, 4096}) {
    for (const Size2 map : {Size2{1, 9000}, {4, 4000}, {7, 7}, {30, 30}, {5000, 3}, {900, 900}}) {
      const Shape input{1, c, map.h, map.w};
      const Shape weights{2000, c, 1, 1};
      CAPTURE(c, map.h, map.w);
      check(make_deform_conv<float, Layout::nchw>({}, weights), input, 4);
      check(make_deform_conv<half, Layout::nchw>({}, weights), input, 2);
      check(make_dcn_v3<half>({.padding = {1, 1, 1, 1}}), input, 2);
    }
  }
}

TEST_CASE("A plan grows with each extent and with the tasks") {
  std::mt19937 bits;
  const auto up_to = [&](Index most) { return 1 + static_cast<Index>(bits()) % most; };
  const auto any_size = [&](int power) { return up_to(Index{1} << up_to(power)); };
  int shrank = 0;
  for (int turn = 0; turn < 3000; ++turn) {
    const Options options{{static_cast<Type>(bits() % 2), static_cast<Layout>(bits() % 2)}};
    const Index groups = any_size(6), k = up_to(4), step = any_size(4);
    const Shape large{up_to(4), groups * any_size(7), any_size(10), any_size(10)};
    Shape small{up_to(large.n), groups * up_to(large.c / groups), up_to(large.h), up_to(large.w)};
    if (turn % 2 == 0) small = {large.n, large.c, std::max<Index>(large.h - up_to(9), 1), large.w};
    const Size2 grid{any_size(10), any_size(10)}, small_grid{up_to(grid.h), up_to(grid.w)};
    const auto tasks = static_cast<int>(up_to(4)), fewer = static_cast<int>(up_to(tasks));
    const auto check = [&](const auto& smaller, const auto& larger) {
      if (outgrows_pointers(larger.status())) return;
      REQUIRE((smaller && larger));
      shrank += smaller->workspace_bytes > larger->workspace_bytes ? 1 : 0;
    };
    const auto v3 =
        make_any_dcn_v3<float, half>({{k, k}, {step, step}, {k, k, k, k}, {}, groups}, options);
    check(v3->plan(small, fewer), v3->plan(large, tasks));
    const auto sample = make_any_sample<float, half>({}, options);
    check(sample->plan(small, small_grid, fewer), sample->plan(large, grid, tasks));
    const auto attention =
        make_any_deform_attention<float, half>({groups}, {{options.input.type, Layout::nhwc}});
    check(
        attention->plan({small.n, small.h * small.w, small.c}, small_grid.h * small_grid.w, fewer),
        attention->plan({large.n, large.h * large.w, large.c}, grid.h * grid.w, tasks));
    const auto conv =
        make_any_deform_conv<float, half>({{step, step}, {k, k, k, k}, {}, groups},
                                          {groups * any_size(8), large.c / groups, k, k}, options);
    check(conv->plan({small.n, large.c, small.h, small.w}, fewer), conv->plan(large, tasks));
  }
  CHECK(shrank == 0);
}

}  // namespace
}  // namespace dcnops::test
