// One libFuzzer target for all operators. Each call must give an error or agree with the reference.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "dcnops/dcnops.hpp"
#include "dcnops/reference/activation.hpp"
#include "support/layer.hpp"
#include "support/routes.hpp"
#include "support/twins.hpp"

namespace dcnops::test {
namespace {

using Data = FuzzedDataProvider;

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr Index limit = Index{1} << 24;

void require(bool condition, const std::string& what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what.c_str());
  std::abort();
}

void require_agreement(const Layer& layer, const reference::Output& expected, Isa isa) {
  const std::string mismatch = layer.mismatch(expected);
  if (mismatch.empty()) return;
  require(false, mismatch + " on " + isa_name(isa) + " in " + layer.problem.describe());
}

void backwards(int count, Task task) {
  while (count > 0) task(--count);
}

/// `value` a little changed, or a number at which some arithmetic could go wrong.
Index spoiled(Data& data, Index value) {
  constexpr Index most = std::numeric_limits<Index>::max();
  const Index near = std::clamp(value, -limit, limit) + data.ConsumeIntegralInRange(-3, 3);
  return data.PickValueInArray<Index>({near, near, near, 0, 1, -1, limit - 1, limit, Index{1} << 30,
                                       Index{1} << 32, Index{1} << 59, most, -most - 1});
}

void spoil_settings(Data& data, Problem& p) {
  std::vector<Index*> numbers{&p.kernel.h,    &p.kernel.w,     &p.stride.h,       &p.stride.w,
                              &p.dilation.h,  &p.dilation.w,   &p.groups,         &p.offset_groups,
                              &p.padding.top, &p.padding.left, &p.padding.bottom, &p.padding.right};
  for (Level& level : p.levels) {
    numbers.insert(numbers.end(), {&level.h, &level.w, &level.start, &level.points});
  }
  Index& number = *numbers[data.ConsumeIntegralInRange<std::size_t>(0, numbers.size() - 1)];
  const float real = data.PickValueInArray({0.0F, -1.0F, 0.5F, 3.0F, inf, -inf, nan});
  switch (data.ConsumeIntegralInRange(0, 11)) {
    case 0: p.alpha = real; break;
    case 1: p.beta = real; break;
    case 2: p.offset_scale = real; break;
    case 3: p.activation = static_cast<Activation>(data.ConsumeIntegralInRange(-1, 9)); break;
    case 4: p.coordinates = static_cast<Coordinates>(data.ConsumeIntegralInRange(-1, 3)); break;
    case 5: p.logits = !p.logits; break;
    default: number = spoiled(data, number);
  }
}

void spoil_view(Data& data, Layer& layer) {
  Tensor& tensor = *data.PickValueInArray(
      {&layer.input, &layer.offset, &layer.mask, &layer.output, &layer.weights});
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  const bool is_sequence = layer.problem.op == Op::attention;
  Index* number = data.PickValueInArray({&shape.n, &shape.c, &shape.w, &strides.n, &strides.w});
  if (!is_sequence && data.ConsumeBool()) {
    number = data.PickValueInArray({&shape.h, &strides.c, &strides.h});
  }
  *number = spoiled(data, *number);
  // Weights have no strides, and to a sequence two zeros mean dense.
  if (&tensor == &layer.weights || (is_sequence && strides.n == 0 && strides.w == 0)) strides = {};
  const int twist = data.ConsumeIntegralInRange(0, 9);
  tensor = tensor.relabelled(shape, strides, twist == 9 ? 1 : 0);
  if (twist == 8 && &tensor != &layer.weights && !is_sequence) {
    constexpr int most = std::numeric_limits<int>::max();
    tensor = tensor.reblocked(data.PickValueInArray({1, 2, 4, 16, 0, -1, (1 << 24) - 1, most}));
  }
}

/// Wrong shapes, strides, spans and settings.
void fuzz_arguments(Data& data, const Problem& problem, Isa isa, const Executor& executor) {
  Layer layer(problem);
  // Other strides read the gaps, and other shapes read masks as offsets. These suit any role.
  const auto next = [count = problem.seed]() mutable {
    count = count * 1664525 + 1013904223;
    return static_cast<float>(count >> 26) / 16 - 2;
  };
  for (const Tensor& tensor : {layer.input, layer.offset, layer.mask}) {
    const auto size = static_cast<Index>(tensor.bytes().span().size()) / (tensor.is_half() ? 2 : 4);
    tensor.reblocked(1).relabelled({1, 1, 1, size}, {0, 0, 0, 1}).fill(next);
  }
  const std::span<const std::byte> output = layer.output.bytes().span();
  for (int faults = data.ConsumeIntegralInRange(1, 3); faults > 0; --faults) {
    data.ConsumeBool() ? spoil_settings(data, layer.problem) : spoil_view(data, layer);
  }
  const Status status = layer.run_in_one_call(isa, executor);
  if (status) return require_agreement(layer, layer.expected(), isa);
  require(std::string_view(status.message()).find(": ") != std::string_view::npos,
          "an error names its argument");
  require(std::ranges::count(output, std::byte{0xff}) == std::ssize(output),
          "nothing is written after an error");
}

/// The routes and the products that have not run yet. A run with DCNOPS_FUZZ_ALL must leave none.
struct Missing {
  Missing() {
    for (const detail::Product* twin : twins()) names.insert(product_name(twin->id));
  }
  ~Missing() {
    if (std::getenv("DCNOPS_FUZZ_ALL") != nullptr && !names.empty())
      require(false, "never ran: " + *names.begin());
  }

  std::set<std::string> names = all_routes();
} missing;

/// Offsets of any bits.
void fuzz_offsets(Data& data, const Problem& p, Isa isa, const Executor& executor) {
  const Layer layer(p);
  reference::for_each_element(layer.offset.shape(), [&](Index n, Index c, Index y, Index x) {
    const bool is_mask = p.op == Op::v4 && c % (3 * p.points()) >= 2 * p.points();
    if (is_mask || data.remaining_bytes() == 0) return;
    auto value = std::bit_cast<float>(data.ConsumeIntegral<std::uint32_t>());
    // This border jumps, so float and double must agree on which side a coordinate is.
    if (p.border == Border::clamp_inside && std::abs(value) < 1024) {
      value = std::round(value * 1024) / 1024;
    }
    layer.offset.set(n, c, y, x, value);
  });
  // A module's offsets are its bias, where that is large, and its input may spoil some blocks.
  for (Index c = 0; c < layer.offset_bias.shape().c && data.remaining_bytes() != 0; ++c) {
    const auto value = std::bit_cast<float>(data.ConsumeIntegral<std::uint32_t>());
    if (!(std::abs(value) < 1024)) layer.offset_bias.set(0, c, 0, 0, value);
  }
  if (p.is_module && p.activation == Activation::none && data.ConsumeBool())
    layer.input.set(0, 0, p.input.h / 2, p.input.w / 2, nan);
  const Prepared prepared = layer.prepare(isa, executor.tasks());
  const Status status = prepared.status ? prepared.run(executor) : prepared.status;
  require(status.ok(), status.message());
  missing.names.erase(prepared.route);
  missing.names.erase(prepared.product);
  // Float rounds a coordinate in proportion to the map, whatever the pixels that it then reads.
  reference::Output expected = layer.expected();
  const double samples = static_cast<double>(p.cost()) / static_cast<double>(expected.sums.size());
  const auto slack = samples * static_cast<double>(p.input.h + p.input.w + 16) / 16;
  for (reference::Sum& sum : expected.sums) sum.scale += slack;
  require_agreement(layer, expected, isa);
}

/// Plans for shapes too large to allocate. UBSan reports any overflow.
void fuzz_plans(Data& data, Problem p, Isa isa) {
  const auto extent = [&](Index& value) {
    if (data.ConsumeBool()) value = data.ConsumeIntegralInRange<Index>(-1, limit);
  };
  for (Index* value : {&p.input.n, &p.input.c, &p.input.h, &p.input.w, &p.outputs, &p.kernel.h,
                       &p.kernel.w, &p.grid.h, &p.grid.w}) {
    extent(*value);
  }
  const Shape weights = p.weights_shape();
  if (data.ConsumeBool()) spoil_settings(data, p);
  const int tasks = data.ConsumeIntegralInRange(0, Executor::max_tasks + 1);
  const auto check = [&](const auto& plan) {
    if (!plan) return;
    require(plan->output.size() == p.output_shape().size(), "a plan has the output's size");
    require(plan->workspace_bytes <=
                4 * p.input.size() + 1'000'000 + std::size_t{600'000} * unsigned(tasks),
            "a workspace is within its documented bound");
  };
  constexpr Layout nchw = Layout::nchw;
  if (p.op == Op::conv) {
    p.kernel = {weights.h, weights.w};  // its kernel is that of the weights, spoiled or not
    const auto op = make_deform_conv<float, nchw>(p.conv_params(), weights, isa);
    require(!op || op->packed_bytes() >= 4 * weights.size(), "the packed weights fit");
    check(op->plan(p.input, tasks));
    check(make_deform_module<float, nchw>(p.conv_params(), weights, isa)->plan(p.input, tasks));
  } else if (p.op == Op::attention) {
    p.input.h = p.grid.h = 1;
    check(make_deform_attention<float>({p.groups}, isa)
              ->plan({p.input.n, p.input.w, p.input.c}, p.grid.w, tasks));
  } else if (p.op == Op::sample) {
    check(make_sample<float, nchw>({p.coordinates}, isa)->plan(p.input, p.grid, tasks));
  } else {
    check(make_dcn_v3<float, nchw>(p.v3_params(), isa)->plan(p.input, tasks));
  }
}

/// Swish and HardSwish of any bits.
void fuzz_activations(Data& data, Isa isa, const Executor& executor) {
  const bool hard = data.ConsumeBool();
  const float alpha = data.PickValueInArray({1.0F, 1.702F, 0.25F, -2.0F, nan});
  std::vector<float> x(data.remaining_bytes() / 4), y(x.size());
  for (float& value : x) value = std::bit_cast<float>(data.ConsumeIntegral<std::uint32_t>());
  const Status status =
      hard ? hard_swish(x, y, alpha, 0.5F, executor, isa) : swish(x, y, alpha, executor, isa);
  require(status.ok() != std::isnan(alpha), "only a finite alpha is accepted");
  for (std::size_t i = 0; status && i < x.size(); ++i) {
    const double exact =
        reference::activate(x[i], hard ? Activation::hard_swish : Activation::swish, alpha);
    const bool close = std::abs(y[i] - exact) <= 1e-6 * std::abs(x[i]) + 1e-37;
    require(std::isnan(exact) ? std::isnan(y[i]) : y[i] == exact || close, "an activation agrees");
  }
}

/// Some routes take so many coincidences that mutation seldom finds them.
std::vector<Problem> one_of_each() {
  std::vector<Problem> problems = problem_for_each_route(0);
  for (const detail::Product* twin : twins()) problems.push_back(dense_problem(1, *twin));
  return problems;
}

void fuzz(Data& data) {
  static const std::vector<Isa> isas = available_isas();
  const Draw draw = [&](Index low, Index high) { return data.ConsumeIntegralInRange(low, high); };
  const Index mode = draw(0, 8);
  const Isa isa = isas[data.ConsumeIntegral<std::uint8_t>() % isas.size()];
  auto fork_join = backwards;
  const Executor executor(data.PickValueInArray({1, 1, 2, 5}), fork_join);
  if (mode == 0) return fuzz_activations(data, isa, executor);
  if (mode == 8) {
    static const std::vector<Problem> problems = one_of_each();
    const Problem& problem = problems[data.ConsumeIntegral<std::uint8_t>() % problems.size()];
    return fuzz_offsets(data, problem, isas.back(), executor);
  }
  Problem problem = draw_problem(data.PickValueInArray(all_ops), draw);
  problem.seed = data.ConsumeIntegral<std::uint8_t>();
  if (problem.op == Op::conv && problem.seed % 5 == 4) problem = as_module(problem);
  if (mode == 1) return fuzz_plans(data, problem, isa);
  if (problem.cost() > 60'000 || problem.input.size() > 20'000) return;  // for more runs a second
  if (draw(0, 3) == 1) {
    problem.precision = static_cast<Precision>(draw(1, 2));
    std::vector<const detail::Product*> products = twins();
    for (const detail::Product* real : real_products(isa)) products.push_back(real);
    // The one-call forms make their own choice.
    if (mode >= 5)
      problem.product = products[static_cast<std::size_t>(draw(0, std::ssize(products) - 1))];
  }
  (mode < 5 ? fuzz_arguments : fuzz_offsets)(data, problem, isa, executor);
}

}  // namespace
}  // namespace dcnops::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  FuzzedDataProvider data(bytes, size);
  dcnops::test::fuzz(data);
  return 0;
}
