// Wrong models, wrong inputs and failed allocations return ncnn's codes, and log a reason.
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdio>
#include <functional>

#include "model.hpp"

namespace dcnops::test {
namespace {

using ncnn::Mat;

void check_failure(const std::function<int()>& action, int code, const std::string& reason) {
  std::FILE* const file = std::tmpfile();
  const int original = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  const int result = action();
  dup2(original, STDERR_FILENO);
  close(original);
  std::string log(1000, '\0');
  std::rewind(file);
  log.resize(std::fread(log.data(), 1, log.size(), file));
  std::fclose(file);

  CAPTURE(log, reason);
  CHECK(result == code);
  CHECK(log.find("dcnops: layer subject: " + reason) != std::string::npos);
}

Model conv(const std::string& changes = "") {
  return {"DeformableConv2D", "0=2 1=3 4=1 5=1 6=72 " + changes, 2,
          weight_file(random_floats(72), random_floats(2)), false};
}

TEST_CASE("Wrong parameters fail the load") {
  const auto [model, reason] = GENERATE(table<Model, std::string>({
      {conv("6=71"), "parameter 6: 71 weights do not make 2 outputs with a kernel of 3x3"},
      {conv("0=0"), "parameter 6: 72 weights do not make 0 outputs"},
      {conv("1=0"), "parameter 6"},
      {conv("1=2147483647"), "parameter 6"},
      {conv("3=0"), "stride"},
      {conv("2=-1"), "dilation"},
      {conv("4=-233"), "padding"},
      {conv("7=3"), "groups"},
      {conv("8=3"), "offset_groups"},
      {conv("7=2.0"), "parameter 7: must be an integer"},
      {conv("9=8"), "parameter 9: must be from 0 to 7, but is 8"},
      {conv("9=2"), "parameter 10: lacks the activation's value 1"},
      {conv("9=3 -23310=1,0.0"), "parameter 10: lacks the activation's value 2"},
      {conv("17=3"), "parameter 17: must be from 0 to 2, but is 3"},
      {{"dcnops.DCNv3", "7=0", 3}, "groups"},
      {{"dcnops.DCNv4", "20=2", 2}, "parameter 20"},
      {{"dcnops.DeformableAttention", "7=2", 3}, "parameter 21"},
      {{"dcnops.DeformableAttention", "-23321=3,1,1,0", 3}, "parameter 21"},
      {{"HardSwish", "-23300=1,0.5"}, "parameter 0: must be a number"},
  }));
  check_failure([&model = model] { return Network().load(model); }, -1, reason);
}

TEST_CASE("Truncated or quantised weights fail the load") {
  Model model = conv();
  const auto load = [&] { return Network().load(model); };
  model.bin.pop_back();
  check_failure(load, -1, "bias: could not load 2 values: the .bin file is too short");
  model.bin.resize(100);
  check_failure(load, -1, "weights: could not load 72 values: the .bin file is too short");
  model.bin.replace(0, 4, "\x38\x4b\x0d\x00", 4);
  check_failure(load, -1, "weights: must be float32 or float16, not int8");
}

TEST_CASE("Wrong inputs fail the run") {
  const Mat image = random_mat({5, 4, 4}), offset = random_mat({5, 4, 18});
  Mat bytes(5, 4, 4, std::size_t{1});
  const auto [inputs, reason] = GENERATE_COPY(table<std::vector<Mat>, std::string>({
      {{image}, "inputs: must be the image, the offset and perhaps a mask, but there are 1"},
      {{random_mat({5, 4, 3}), offset}, "input"},
      {{image, random_mat({5, 3, 18})}, "offset"},
      {{image, offset, random_mat({5, 4, 8})}, "mask"},
      {{random_mat({5, 4, 2, 4}), offset}, "input 0: must have 2 to 3 dimensions, but has 4"},
      {{bytes, offset}, "input 0: must be float32"},
  }));
  Model model = conv();
  model.inputs = static_cast<int>(inputs.size());
  Network network;
  REQUIRE(network.load(model) == 0);
  Mat output;
  check_failure([&, &inputs = inputs] { return network.run(inputs, output); }, -1, reason);
}

TEST_CASE("A level outside attention's value fails the run") {
  Network network;
  REQUIRE(network.load({"dcnops.DeformableAttention", "-23321=4,2,3,1,1", 3}) == 0);
  const std::vector<Mat> inputs{random_mat({4, 6}), random_mat({2, 3}), random_mat({1, 3})};
  Mat output;
  check_failure([&] { return network.run(inputs, output); }, -1, "levels");
}

TEST_CASE("A run takes one output and one workspace from ncnn's allocators, or fails with -100") {
  const auto mats = [](const std::vector<Mat>& shapes) {
    std::vector<Mat> result;
    result.reserve(shapes.size());
    for (const Mat& shape : shapes) result.push_back(random_mat(shape));
    return result;
  };
  const auto [model, inputs] = GENERATE_COPY(table<Model, std::vector<Mat>>({
      {conv(), mats({{5, 3, 4}, {5, 3, 18}})},
      {{"dcnops.DCNv3", "4=1", 3, "", false}, mats({{3, 5, 4}, {18, 5, 4}, {9, 5, 4}})},
      {{"dcnops.DCNv4", "4=1", 2, "", false}, mats({{3, 5, 4}, {27, 5, 4}})},
      {{"dcnops.DeformableAttention", "-23321=4,2,3,0,1", 3, "", false},
       mats({{4, 6}, {2, 3}, {1, 3}})},
  }));
  ScarceAllocator blobs, workspace;
  ncnn::Option options;
  options.use_fp16_storage = false;  // which would have ncnn cast these inputs
  options.blob_allocator = &blobs;
  options.workspace_allocator = &workspace;
  Network network(Layers::ours, options);
  REQUIRE(network.load(model) == 0);
  const auto run = [&, &inputs = inputs] {
    Mat output;
    return network.run(inputs, output);
  };

  check_failure(run, -100, "output: could not allocate");
  blobs.allowed = 1;
  check_failure(run, -100, "workspace: could not allocate");
  // No more than these, so the padded channels were not copied.
  blobs.allowed = 2;
  workspace.allowed = 1;
  CHECK(run() == 0);
  CHECK(blobs.freed == 2);
  CHECK(workspace.freed == 1);
}

}  // namespace
}  // namespace dcnops::test
