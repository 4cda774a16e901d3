// The operators against values from other implementations. CMake unpacks each .npz into a folder.
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "unit/check.hpp"

namespace dcnops::test {
namespace {

namespace fs = std::filesystem;

/// The arrays CASE.KEY of an archive: little-endian, in version 1 of the .npy format.
class Case {
 public:
  explicit Case(fs::path stem) : stem_(std::move(stem)) {}

  [[nodiscard]] std::string name() const { return stem_.filename().string(); }
  [[nodiscard]] bool has(const std::string& key) const { return fs::exists(path(key)); }
  [[nodiscard]] std::vector<Index> ints() const { return read<Index>("ints"); }

  template <class T = float>
  [[nodiscard]] std::vector<T> read(const std::string& key) const {
    const std::string bytes = contents(key);
    const std::size_t start = bytes.find('\n', preamble) + 1;
    std::vector<T> values((bytes.size() - start) / sizeof(T));
    std::memcpy(values.data(), bytes.data() + start, bytes.size() - start);
    return values;
  }

  [[nodiscard]] std::vector<Index> extents(const std::string& key) const {
    const std::string bytes = contents(key);
    std::vector<Index> result;
    for (auto at = bytes.find('(', preamble); bytes[at] != ')';
         at = bytes.find_first_of(",)", at)) {
      result.push_back(std::stoll(bytes.substr(++at, 20)));
    }
    return result;
  }

 private:
  static constexpr std::size_t preamble = 10;

  [[nodiscard]] fs::path path(const std::string& key) const {
    return stem_.string() + "." + key + ".npy";
  }
  [[nodiscard]] std::string contents(const std::string& key) const {
    std::ifstream file(path(key), std::ios::binary);
    REQUIRE(file.is_open());
    return {std::istreambuf_iterator<char>(file), {}};
  }

  fs::path stem_;
};

fs::path folder(const char* archive) { return fs::path(DCNOPS_GOLDEN_DIR) / archive; }

std::vector<Case> cases(const char* archive, std::size_t count) {
  std::vector<Case> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(archive))) {
    const fs::path& path = entry.path();
    if (path.stem().extension() == ".y")
      found.emplace_back(path.parent_path() / path.stem().stem());
  }
  REQUIRE(found.size() == count);
  return found;
}

/// Checks a case in both layouts and, where half holds its inputs exactly, in each type.
void check_case(const Case& c, Problem p, Layout stored, bool exact_in_half,
                const std::function<void(const Layer&)>& load) {
  INFO(c.name());
  const Tensor y(p.output_shape(), {});
  y.assign(c.read("y"), stored);
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    for (int types = 0; types < (exact_in_half ? 3 : 1); ++types) {
      p.layout = layout;
      p.types = static_cast<Types>(types);
      const Layer layer(p);
      layer.input.assign(c.read("x"), stored);
      load(layer);
      check_values(layer, y.values(), !exact_in_half);
    }
  }
}

Problem with_window(Op op, const Shape& input, const std::vector<Index>& i) {
  return {.op = op,
          .input = input,
          .kernel = {i[0], i[1]},
          .stride = {i[2], i[3]},
          .padding = {i[4], i[5], i[4], i[5]},
          .dilation = {i[6], i[7]},
          .groups = i[8]};
}

void check_v3(const Case& c, bool exact_in_half) {
  const std::vector<Index> x = c.extents("x"), ints = c.ints();
  Problem p = with_window(Op::v3, {x[0], x[3], x[1], x[2]}, ints);
  p.offset_scale = c.read("offset_scale")[0];
  p.remove_center = ints[10] != 0;
  p.logits = ints.size() > 11 && ints[11] != 0;
  check_case(c, p, Layout::nhwc, exact_in_half, [&](const Layer& layer) {
    layer.offset.assign(c.read("offset"), Layout::nhwc);
    layer.mask.assign(c.read("mask"), Layout::nhwc);
  });
  if (!c.has("offset_mask")) return;
  p.op = Op::v4;
  p.fillers = c.extents("offset_mask")[3] - 3 * p.groups * p.points();
  check_case(c, p, Layout::nhwc, exact_in_half,
             [&](const Layer& layer) { layer.offset.assign(c.read("offset_mask"), Layout::nhwc); });
}

TEST_CASE("DCNv1 and v2 give torchvision's values", "[brief]") {
  for (const Case& c : cases("conv", 5)) {
    const std::vector<Index> x = c.extents("x");
    Problem p = with_window(Op::conv, {x[0], x[1], x[2], x[3]}, c.ints());
    p.outputs = c.extents("y")[1];
    p.offset_groups = c.ints()[9];
    p.mask = p.bias = c.has("mask");
    check_case(c, p, Layout::nchw, true, [&](const Layer& layer) {
      layer.offset.assign(c.read("offset"));
      layer.weights.assign(c.read("weight"));
      if (p.mask) layer.mask.assign(c.read("mask"));
      if (p.bias) layer.bias.assign(c.read("bias"));
    });
  }
}

TEST_CASE("Sampling gives grid_sample's values", "[brief]") {
  for (const Case& c : cases("sample", 4)) {
    const std::vector<Index> x = c.extents("x"), y = c.extents("y"), ints = c.ints();
    const Problem p{.op = Op::sample,
                    .border = ints[1] != 0 ? Border::clamp : Border::zero,
                    .input = {x[0], x[1], x[2], x[3]},
                    .grid = {y[2], y[3]},
                    .coordinates = ints[0] != 0 ? Coordinates::normalized_align_corners
                                                : Coordinates::normalized};
    check_case(c, p, Layout::nchw, true,
               [&](const Layer& layer) { layer.offset.assign(c.read("grid"), Layout::nhwc); });
  }
}

TEST_CASE("DCNv3 and v4 give the values of their grid_sample form", "[brief]") {
  for (const Case& c : cases("dcn_v3", 3)) check_v3(c, true);
}

TEST_CASE("DCNv3 gives the values of InternImage's own code") {
  for (const Case& c : cases("dcnv3_cases", 7)) check_v3(c, false);
}

TEST_CASE("Attention gives the values of its grid_sample form", "[brief]") {
  for (const Case& c : cases("attention", 2)) {
    const std::vector<Index> x = c.extents("x"), ints = c.ints();
    Problem p{.op = Op::attention,
              .input = {x[0], x[2], 1, x[1]},
              .groups = ints[0],
              .logits = ints[1] != 0,
              .grid = {1, c.extents("y")[1]}};
    Index start = 0;
    for (std::size_t i = 2; i < ints.size(); i += 3) {
      p.levels.push_back({ints[i], ints[i + 1], start, ints[i + 2]});
      start += ints[i] * ints[i + 1];
    }
    check_case(c, p, Layout::nhwc, true, [&](const Layer& layer) {
      layer.offset.assign(c.read("locations"), Layout::nhwc);
      layer.mask.assign(c.read("weights"), Layout::nhwc);
    });
  }
}

}  // namespace
}  // namespace dcnops::test
