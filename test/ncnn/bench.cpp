// Times one DCNv2 layer inside a Net, as ours and as ncnn's own.
//
// Both get their inputs packed, as from a convolution, and must leave the output packed, so our
// time includes the changes of layout. ncnn's is that of the faster of its two algorithms.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "model.hpp"

namespace {

using namespace dcnops::test;

void require(bool condition, const char* message) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", message);
  std::exit(1);
}

/// As a Net packs a blob for its own layers.
ncnn::Mat packed(const ncnn::Mat& mat, const ncnn::Option& options) {
  int pack = NCNN_AVX512 ? 16 : NCNN_AVX ? 8 : 4;
  while (pack >= 4 && mat.c * mat.elempack % pack != 0) pack /= 2;
  ncnn::Mat result;
  ncnn::convert_packing(mat, result, pack >= 4 ? pack : 1, options);
  return result;
}

class Contender {
 public:
  Contender(Layers layers, bool gemm, int threads, const Model& model)
      : options_(make_options(gemm, threads)), network_(layers, options_) {
    require(network_.load(model) == 0, "could not load the layer");
  }

  /// Returns the milliseconds.
  double run(const std::vector<ncnn::Mat>& inputs) {
    output_.release();
    const auto start = std::chrono::steady_clock::now();
    require(network_.run(inputs, output_, true) == 0, "could not run the layer");
    output_ = packed(output_, options_);
    const auto time = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::milli>(time).count();
  }

  [[nodiscard]] Floats output() const {
    ncnn::Mat unpacked;
    ncnn::convert_packing(output_, unpacked, 1);
    return dense(unpacked);
  }

 private:
  ncnn::Option make_options(bool gemm, int threads) {
    ncnn::Option options;
    options.num_threads = threads;
    options.use_sgemm_convolution = gemm;
    options.blob_allocator = &blobs_;
    options.workspace_allocator = &workspace_;
    return options;
  }

  ncnn::PoolAllocator blobs_, workspace_;
  ncnn::Option options_;
  Network network_;
  ncnn::Mat output_;
};

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  const char* const usage =
      "usage: dcnops_ncnn_bench C OC H W K STRIDE THREADS MILLISECONDS\n"
      "prints: our median ms, ncnn's median ms, the largest difference between their outputs";
  require(argc == 9, usage);
  const auto argument = [&](int index) {
    const int value = std::atoi(argv[index]);
    require(value > 0, usage);
    return value;
  };
  const int c = argument(1), oc = argument(2), h = argument(3), w = argument(4), k = argument(5);
  const int stride = argument(6), threads = argument(7), budget = argument(8);

  const int weights = oc * c * k * k;
  const auto param = [](int id, int value) {
    return std::to_string(id) + "=" + std::to_string(value) + " ";
  };
  const Model model{.type = "DeformableConv2D",
                    .params = param(0, oc) + param(1, k) + param(3, stride) + param(4, k / 2) +
                              param(5, 1) + param(6, weights),
                    .inputs = 3,
                    .bin = weight_file(random_floats(static_cast<std::size_t>(weights),
                                                     1 / std::sqrt(static_cast<float>(c * k * k))),
                                       random_floats(static_cast<std::size_t>(oc))),
                    .after_a_layer = false};
  const auto out = [&](int size) { return (size + k / 2 * 2 - k) / stride + 1; };
  const std::vector<ncnn::Mat> inputs{packed(random_mat({w, h, c}), {}),
                                      packed(random_mat({out(w), out(h), 2 * k * k}, 2), {}),
                                      packed(random_mat({out(w), out(h), k * k}), {})};

  Contender ours(Layers::ours, true, threads, model);
  Contender gemm(Layers::built_in, true, threads, model);
  Contender direct(Layers::built_in, false, threads, model);
  for (Contender* contender : {&ours, &gemm, &direct}) contender->run(inputs);  // fills the pools
  const auto trial = [&](Contender& one) { return std::min(one.run(inputs), one.run(inputs)); };
  Contender& built_in = trial(direct) < trial(gemm) ? direct : gemm;

  // In turns, so that a change in the machine's speed meets both.
  std::vector<double> our_times, their_times;
  for (double spent = 0; spent < budget || our_times.size() < 5;) {
    spent += our_times.emplace_back(ours.run(inputs));
    spent += their_times.emplace_back(built_in.run(inputs));
  }

  const Floats a = ours.output(), b = built_in.output();
  require(a.size() == b.size(), "the outputs differ in size");
  float difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    require(std::abs(a[i] - b[i]) < 1e-3F, "the outputs differ");
    difference = std::max(difference, std::abs(a[i] - b[i]));
  }
  std::printf("%.4f %.4f %.1e\n", median(our_times), median(their_times), difference);
}
