// The C interface gives the bits of the C++ one, and turns every mistake into a status.
#include <algorithm>
#include <memory>
#include <set>
#include <stdexcept>

#include "dcnops/dcnops.h"
#include "support/routes.hpp"
#include "unit/check.hpp"

namespace dcnops::test {
namespace {

/// A layer as the C interface's structs.
struct CLayer {
  explicit CLayer(const Layer& from) : layer(from) {
    const Problem& p = layer.problem;
    options.type = layer.input.is_half() ? DCNOPS_FLOAT16 : DCNOPS_FLOAT32;
    options.layout = static_cast<int>(p.layout);
    options.border = static_cast<int>(p.border);
    dcnops_operator* made = nullptr;
    REQUIRE(create(&made) == DCNOPS_OK);
    op.reset(made);
    packed = Bytes(dcnops_packed_bytes(made));
    if (p.op == Op::conv) {
      const auto w = layer.weights.bytes().span(), b = layer.bias.bytes().span();
      const auto ow = layer.offset_weights.bytes().span(), ob = layer.offset_bias.bytes().span();
      const auto to = packed.span();
      const dcnops_status as_conv = dcnops_pack(made, options.type, w.data(), w.size(), b.data(),
                                                b.size(), to.data(), to.size(), &error);
      const dcnops_status as_whole =
          dcnops_pack_module(made, options.type, ow.data(), ow.size(), ob.data(), ob.size(),
                             w.data(), w.size(), b.data(), b.size(), to.data(), to.size(), &error);
      REQUIRE(as_conv == (p.is_module ? DCNOPS_INVALID_ARGUMENT : DCNOPS_OK));
      REQUIRE(as_whole == (p.is_module ? DCNOPS_OK : DCNOPS_INVALID_ARGUMENT));
      call.packed = packed.span().data();
      call.packed_bytes = packed.span().size();
    }
    call.input = describe(0, layer.input, p.layout);
    call.offset = describe(1, layer.offset, p.op == Op::sample ? Layout::nhwc : p.layout);
    call.mask = describe(2, layer.mask, p.layout);
    call.references = describe(3, layer.references, p.layout);
    call.output = describe(4, layer.output, p.layout);
    for (const Level& level : p.levels)
      levels.push_back({level.h, level.w, level.start, level.points});
    call.levels = levels.data();
    call.level_count = levels.size();

    const int64_t grid[] = {p.grid.h, p.grid.w};
    int64_t shape[4] = {};
    REQUIRE(dcnops_plan(made, call.input->shape, grid, 3, shape, &call.workspace_bytes, &error) ==
            DCNOPS_OK);
    CHECK(std::equal(shape, shape + 4, call.output->shape));
    workspace = Bytes(call.workspace_bytes);
    call.workspace = workspace.span().data();
  }

  dcnops_status create(dcnops_operator** made) {
    const Problem& p = layer.problem;
    const auto pointer = [](const std::optional<float>& value) {
      return value ? &*value : nullptr;
    };
    const auto [top, left, bottom, right] = p.padding;
    const int activation = static_cast<int>(p.activation);
    const Shape w = p.weights_shape();
    const dcnops_conv_params conv{sizeof conv,
                                  {w.n, w.c, w.h, w.w},
                                  {p.stride.h, p.stride.w},
                                  {top, left, bottom, right},
                                  {p.dilation.h, p.dilation.w},
                                  p.groups,
                                  p.offset_groups,
                                  p.logits,
                                  static_cast<int>(p.precision),
                                  activation,
                                  pointer(p.alpha),
                                  pointer(p.beta)};
    const dcnops_dcn_v3_params v3{sizeof v3,
                                  {p.kernel.h, p.kernel.w},
                                  {p.stride.h, p.stride.w},
                                  {top, left, bottom, right},
                                  {p.dilation.h, p.dilation.w},
                                  p.groups,
                                  p.offset_scale,
                                  p.remove_center,
                                  p.logits,
                                  activation,
                                  pointer(p.alpha),
                                  pointer(p.beta)};
    const std::optional<float> box_scale = p.attention_params().box_scale;
    const dcnops_attention_params attention{sizeof attention, p.groups, p.logits,
                                            pointer(box_scale)};
    const dcnops_sample_params sample{sizeof sample, static_cast<int>(p.coordinates), 0};
    if (p.is_module) return dcnops_create_deform_module(&conv, &options, made, &error);
    switch (p.op) {
      case Op::conv: return dcnops_create_deform_conv(&conv, &options, made, &error);
      case Op::v3: return dcnops_create_dcn_v3(&v3, &options, made, &error);
      case Op::v4: return dcnops_create_dcn_v4(&v3, &options, made, &error);
      case Op::attention: return dcnops_create_deform_attention(&attention, &options, made, &error);
      case Op::sample: break;
    }
    return dcnops_create_sample(&sample, &options, made, &error);
  }

  const dcnops_tensor* describe(int slot, const Tensor& from, Layout layout) {
    const auto [data, shape, s, block] = from.view<std::byte, nchw>();
    if (data.empty()) return nullptr;
    return &(tensors[slot] = {sizeof(dcnops_tensor),
                              data.data(),
                              data.size(),
                              from.is_half(),
                              static_cast<int>(layout),
                              block,
                              {shape.n, shape.c, shape.h, shape.w},
                              {s.n, s.c, s.h, s.w}});
  }

  void check_refusal(dcnops_status code, const std::string& message) {
    CHECK(dcnops_run(op.get(), &call, &error) == code);
    CHECK(error.message == message);
    CHECK(dcnops_run(op.get(), &call, nullptr) == code);
  }

  const Layer& layer;
  dcnops_options options = DCNOPS_OPTIONS_INIT;
  std::unique_ptr<dcnops_operator, decltype(&dcnops_destroy)> op{nullptr, dcnops_destroy};
  dcnops_tensor tensors[5] = {};
  std::vector<dcnops_level> levels;
  Bytes packed, workspace;
  dcnops_call call = DCNOPS_CALL_INIT;
  dcnops_error error{};
};

int32_t in_two_ranges(int64_t begin, int64_t end, int64_t, dcnops_range_task* task, void* context) {
  task(begin + 1, end, context);
  task(begin, begin + 1, context);
  return 0;
}

TEST_CASE("Every operator gives the same bits through C, on any threads", "[c]") {
  dcnops_pool* pool = nullptr;
  REQUIRE(dcnops_create_pool(3, &pool, nullptr) == DCNOPS_OK);
  dcnops_parallel_for* loop = in_two_ranges;
  const dcnops_threads on_pool{sizeof on_pool, dcnops_pool_size(pool), dcnops_pool_fork_join, pool};
  const dcnops_threads on_ranges{sizeof on_ranges, 3, dcnops_range_fork_join,
                                 static_cast<void*>(&loop)};
  for (const Op op : all_ops) {
    for (std::uint32_t seed = 0; seed < (op == Op::conv ? 21U : 15U); ++seed) {
      Problem problem = seed < 15 ? random_problem(op, seed) : small_module(seed);
      problem.precision = static_cast<Precision>(seed % 3);
      const Layer layer(problem);
      INFO(problem.describe());
      REQUIRE(layer.run().ok());
      const std::vector<float> expected = layer.output.values();
      CLayer c(layer);
      const char* const product =
          dcnops_packed_product_name(c.op.get(), c.call.packed, c.call.packed_bytes);
      CHECK(product == (op == Op::conv ? layer.prepare().product : "float32"));
      for (const dcnops_threads* threads :
           {static_cast<const dcnops_threads*>(nullptr), &on_pool, &on_ranges}) {
        layer.output.bytes().poison();
        c.call.threads = threads;
        REQUIRE(dcnops_run(c.op.get(), &c.call, &c.error) == DCNOPS_OK);
        CHECK((layer.output.values() == expected));
      }
    }
  }
  dcnops_destroy_pool(pool);

  float x[] = {-1, 0, 3};
  REQUIRE(dcnops_hard_swish(DCNOPS_FLOAT32, x, x, sizeof x, 0.25F, 0.5F, nullptr, nullptr) ==
          DCNOPS_OK);
  REQUIRE(dcnops_swish(DCNOPS_FLOAT32, x, x, sizeof x, 0, nullptr, nullptr) == DCNOPS_OK);
  CHECK((x[0] == -0.125F && x[1] == 0 && x[2] == 1.5F));
}

TEST_CASE("Through C, a module takes neither offsets nor a mask", "[c]") {
  const Layer layer(small_module(0));
  CLayer c(layer);
  c.call.mask = c.call.input;
  c.check_refusal(DCNOPS_INVALID_ARGUMENT, "mask: this operator takes none");
  c.call.offset = c.call.input;
  c.check_refusal(DCNOPS_INVALID_ARGUMENT, "offset: this operator takes none");
}

TEST_CASE("The C interface names a mistake", "[c]") {
  const Layer layer({.op = Op::sample, .input = {1, 5, 30, 30}, .grid = {30, 30}});
  CLayer c(layer);
  SECTION("a null") {
    c.call.offset = nullptr;
    c.check_refusal(DCNOPS_INVALID_ARGUMENT, "offset: is null");
  }
  SECTION("a struct without its size") {
    c.call.size = 0;
    c.check_refusal(DCNOPS_INVALID_ARGUMENT, "call: its size must be " +
                                                 std::to_string(sizeof c.call) +
                                                 ", but is 0; start from its INIT macro");
  }
  SECTION("a later version's struct") {
    struct {
      dcnops_tensor known;
      int64_t added;
    } later{*c.call.input, 0};
    later.known.size = sizeof later;
    c.call.input = &later.known;
    CHECK(dcnops_run(c.op.get(), &c.call, nullptr) == DCNOPS_OK);
    later.added = 1;
    c.check_refusal(DCNOPS_INVALID_ARGUMENT,
                    "input: sets members that this version of dcnops lacks");
  }
  SECTION("a tensor that would be ignored") {
    c.call.mask = c.call.offset;
    c.check_refusal(DCNOPS_INVALID_ARGUMENT, "mask: this operator takes none");
  }
  SECTION("a short buffer") {
    c.tensors[4].bytes -= 4;
    c.check_refusal(DCNOPS_BUFFER_TOO_SMALL, "output: needs 4500 elements, but the span has 4499");
  }
  SECTION("threads that fail, or throw") {
    dcnops_threads threads{sizeof threads, 2, [](void*, int, dcnops_task*, void*) { return 1; },
                           nullptr};
    c.call.threads = &threads;
    c.check_refusal(DCNOPS_THREAD_FAILURE, "threads: the fork-join failed");
    threads.fork_join = [](void*, int, dcnops_task*, void*) -> int {
      throw std::runtime_error("no");
    };
    c.check_refusal(DCNOPS_THREAD_FAILURE, "threads: the fork-join failed");
  }
  SECTION("settings") {
    dcnops_operator* made = nullptr;
    c.options.type = 9;
    CHECK((c.create(&made) == DCNOPS_INVALID_ARGUMENT && made == nullptr));
    CHECK(dcnops_pack(c.op.get(), 0, nullptr, 0, nullptr, 0, nullptr, 0, &c.error) ==
          DCNOPS_INVALID_ARGUMENT);
    CHECK(c.error.message == std::string("op: is no convolution"));
  }
}

TEST_CASE("C reports the product that packed weights need", "[c]") {
  const Layer layer(
      {.input = {1, 64, 3, 3}, .outputs = 64, .kernel = k3, .precision = Precision::bits8});
  layer.weights.fill([sign = 1.0F]() mutable { return sign = -sign; });  // they cancel any level
  const CLayer c(layer);
  const dcnops_operator* const op = c.op.get();
  if (dcnops_precision(op) != DCNOPS_PRECISION_BITS8) SKIP("this CPU has no 8-bit product");
  CHECK(dcnops_packed_precision(op, c.call.packed, c.call.packed_bytes) < DCNOPS_PRECISION_BITS8);
  CHECK(dcnops_packed_product_name(op, c.call.packed, c.call.packed_bytes) ==
        layer.prepare().product);
  CHECK(dcnops_product_name(op) != layer.prepare().product);
}

TEST_CASE("A fingerprint changes with any sign, two signs, the order or the length", "[c]") {
  std::vector<float> values(67, 1);
  std::set<uint64_t> seen;
  std::size_t count = 0;
  const auto add = [&](std::size_t length) {
    seen.insert(dcnops_fingerprint(values.data(), length * sizeof(float)));
    ++count;
  };
  for (std::size_t i = 0; i < values.size(); ++i) {
    add(i);
    for (std::size_t j = i; j < values.size(); ++j) {
      values[i] = values[j] = -1;
      add(values.size());
      values[i] = values[j] = 1;
    }
  }
  CHECK(seen.size() == count);
}

}  // namespace
}  // namespace dcnops::test
