// Times dcnops on the layers of a table, with Google Benchmark. bench/run sets it beside the peers.
//
// usage: dcnops_bench TABLE [ISA [THREADS [serve]]] [GOOGLE_BENCHMARK_OPTION...]
//
// Benchmarks are named LAYER/VARIANT. Each reports `best`, the seconds of its fastest call.
// With `serve`, each line of input is a filter to run and to answer in JSON, so that the peers can
// take their turns in between.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "dcnops/isa.hpp"
#include "dcnops/swish.hpp"
#include "dcnops/thread_pool.hpp"
#include "limits.hpp"
#include "support/layer.hpp"

namespace dcnops::bench {
namespace {

using namespace dcnops::test;

struct Machine {
  Isa isa;
  Executor executor;
};

struct Row {
  std::string name, op;
  Problem problem;
};

Row parse_row(const std::string& line) {
  static const std::map<std::string, Op> ops{{"conv", Op::conv},     {"v3", Op::v3},
                                             {"v4", Op::v4},         {"attention", Op::attention},
                                             {"sample", Op::sample}, {"swish", Op::sample}};
  Row row;
  Problem& p = row.problem;
  Index k = 0, stride = 0, queries = 0;
  std::istringstream fields(line);
  fields >> row.name >> row.op >> p.input.n >> p.input.c >> p.outputs >> p.input.h >> p.input.w >>
      k >> stride >> p.groups >> p.offset_groups >> queries >> p.spread >> p.smooth;
  if (!fields || !ops.contains(row.op)) throw std::runtime_error("not a layer: " + line);
  p.op = ops.at(row.op);
  p.layout = p.op == Op::conv || p.op == Op::sample ? Layout::nchw : Layout::nhwc;
  p.kernel = {k, k};
  p.stride = {stride, stride};
  p.padding = {k / 2, k / 2, k / 2, k / 2};
  p.bias = true;
  p.fillers = -3 * p.groups * k * k & 7;
  p.grid = {(p.input.h - 1) / stride + 1, (p.input.w - 1) / stride + 1};
  p.coordinates = Coordinates::normalized;
  if (p.op == Op::attention) {  // three levels, each half the size of the last, of k points
    Index tokens = 0;
    for (int level = 0; level < 3; ++level) {
      p.levels.push_back({p.input.h >> level, p.input.w >> level, tokens, k});
      tokens += p.levels.back().h * p.levels.back().w;
    }
    p.input.h = p.grid.h = 1;
    p.input.w = tokens;
    p.grid.w = queries;
  }
  return row;
}

/// Returns the seconds of the fastest call.
template <class Function>
double time_calls(benchmark::State& state, Function call) {
  using Clock = std::chrono::steady_clock;
  Status status;
  Clock::duration best = Clock::duration::max();
  while (state.KeepRunning()) {
    const Clock::time_point start = Clock::now();
    if (status) status = call();
    best = std::min(best, Clock::now() - start);
  }
  if (!status) state.SkipWithError(status.message());
  return state.counters["best"] = std::chrono::duration<double>(best).count();
}

/// Calls `work(task)` on all threads at once.
template <class Work>
Status on_all_threads(const Machine& machine, Work work) {
  const auto call = [](void* w, int task) noexcept { (*static_cast<Work*>(w))(task); };
  machine.executor(machine.executor.tasks(), {call, &work});
  return {};
}

void time_peak(benchmark::State& state, const Machine& machine) {
  const double operations = multiply_add_burst(machine.isa) * machine.executor.tasks();
  const double best = time_calls(state, [&] {
    return on_all_threads(machine, [&](int) { multiply_add_burst(machine.isa); });
  });
  state.counters["flops"] = operations / best;
}

void time_copy(benchmark::State& state, const Machine& machine) {
  const Bytes from(64 << 20), to(64 << 20);
  const std::size_t share = from.span().size() / static_cast<std::size_t>(machine.executor.tasks());
  const double best = time_calls(state, [&] {
    return on_all_threads(machine, [&](int task) {
      const std::size_t first = share * static_cast<std::size_t>(task);
      std::memcpy(&to.span()[first], &from.span()[first], share);
    });
  });
  state.counters["bytes"] = static_cast<double>(from.span().size()) / best;
}

/// One call, with the tensors that it needs.
struct Call {
  std::function<Status()> run;
  std::string product{};
  double error = 0;  // of a narrow product, relative to the full one
};

template <class T>
Call swish_call(const Machine& machine, const Shape& shape) {
  const Tensor x(shape, {.is_half = sizeof(T) == 2}), y(shape, {.is_half = sizeof(T) == 2});
  x.fill([i = 0]() mutable { return static_cast<float>(++i % 1021 - 510) / 100; });
  return {[=] { return swish(x.span<const T>(), y.span<T>(), 1, machine.executor, machine.isa); }};
}

Call layer_call(const Machine& machine, const Problem& problem, bool denormal) {
  const auto layer = std::make_shared<Layer>(problem);
  if (denormal) layer->input.fill([] { return 1e-40F; });
  const Prepared prepared = layer->prepare(machine.isa, machine.executor.tasks());
  Call call{[layer, machine, prepared] {
              return prepared.status ? prepared.run(machine.executor) : prepared.status;
            },
            prepared.product};
  if (problem.precision == Precision::full || !call.run()) return call;
  const std::vector<float> narrow = layer->output.values();
  layer->problem.precision = Precision::full;
  if (layer->run(machine.isa)) call.error = relative_error(narrow, layer->output.values());
  return call;
}

template <class Function>
void add(const std::string& name, Function function) {
  benchmark::RegisterBenchmark(name.c_str(), function)
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond);
}

/// Random data is slow to make, so a row's calls are kept until another row is timed.
void add_variant(const std::string& row, const std::string& variant,
                 const std::function<Call()>& make) {
  add(row + "/" + variant, [=](benchmark::State& state) {
    static std::string current;
    static std::map<std::string, Call> calls;
    if (std::exchange(current, row) != row) calls.clear();
    Call& call = calls[variant];
    if (!call.run) call = make();
    time_calls(state, std::ref(call.run));
    state.SetLabel(call.product);
    state.counters["error"] = call.error;
  });
}

void add_variants(const Machine& machine, const Row& row) {
  const Problem& usual = row.problem;
  if (row.op == "swish") {
    add_variant(row.name, "float", [=] { return swish_call<float>(machine, usual.input); });
    add_variant(row.name, "half", [=] { return swish_call<half>(machine, usual.input); });
    return;
  }
  const auto add_layer = [&](const char* variant, const Problem& p, bool denormal = false) {
    add_variant(row.name, variant, [=] { return layer_call(machine, p, denormal); });
  };
  add_layer("float", usual);
  add_layer("denormal", usual, true);
  Problem p = usual;
  p.types = Types::half;
  add_layer("half", p);
  if (usual.op == Op::conv) {
    p = usual;
    p.precision = Precision::bits16;
    add_layer("bits16", p);
    p.precision = Precision::bits8;
    add_layer("bits8", p);
  }
  if (usual.layout == Layout::nhwc) return;
  p = usual;
  p.layout = Layout::nhwc;
  add_layer("nhwc", p);
}

Isa parse_isa(const std::string& name) {
  if (name == "widest") return active_isa();
  for (const Isa isa : available_isas()) {
    if (name == isa_name(isa)) return isa;
  }
  throw std::runtime_error("this build or CPU has no instruction set '" + name + "'");
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw std::runtime_error("usage: dcnops_bench TABLE [ISA [THREADS]]");
  ThreadPool pool(arguments.size() > 2 ? std::stoi(arguments[2]) : 1);
  if (!pool.status()) throw std::runtime_error(pool.status().message());
  const Machine machine{parse_isa(arguments.size() > 1 ? arguments[1] : "widest"), pool.executor()};
  benchmark::AddCustomContext("isa", isa_name(machine.isa));
  add("machine/peak", [=](auto& state) { time_peak(state, machine); });
  add("machine/copy", [=](auto& state) { time_copy(state, machine); });
  std::ifstream table(arguments[0]);
  std::string line;
  if (!std::getline(table, line)) throw std::runtime_error("cannot read " + arguments[0]);
  while (std::getline(table, line)) add_variants(machine, parse_row(line));
  if (arguments.size() < 4 || arguments[3] != "serve") {
    benchmark::RunSpecifiedBenchmarks();
    return;
  }
  while (std::getline(std::cin, line)) {
    benchmark::JSONReporter reporter;
    benchmark::RunSpecifiedBenchmarks(&reporter, line);
    std::cout.flush();
  }
}

}  // namespace
}  // namespace dcnops::bench

int main(int argc, char** argv) {
  try {
    benchmark::Initialize(&argc, argv);
    dcnops::bench::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "dcnops_bench: " << error.what() << '\n';
    return 1;
  }
}
