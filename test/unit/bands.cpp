// A tall map is sampled in bands of rows, with the bits that it gives as a whole.
#include <algorithm>

#include "dcnops/any.hpp"
#include "unit/check.hpp"

namespace dcnops::test {
namespace {

constexpr Index band_height = 24;

Problem tall(Types types = Types::single, Border border = Border::zero) {
  return {.op = Op::sample,
          .types = types,
          .border = border,
          .input = {2, 19, 128, 32},
          .grid = {150, 21},
          .gap = 1,
          .spread = 1,
          .tuning = {.cached_bytes = 64, .band_rows = band_height}};
}

/// Those of the first image of a float layer with pixel coordinates.
std::vector<detail::Band> bands_of(const Layer& layer) {
  const detail::SampleSpec spec;
  detail::Job job;
  job.source.field.shape = layer.input.shape();
  job.pattern.offsets = {layer.offset.span<float>().data(),
                         layer.offset.shape(),
                         layer.offset.strides(),
                         {Type::float32, Layout::nhwc}};
  job.pattern.describe = detail::describe_sample;
  job.pattern.context = &spec;
  std::vector<detail::Band> bands;
  for (Index top = 0; top < layer.problem.grid.h; top += bands.back().output.count)
    bands.push_back(detail::find_band(job, 0, top, band_height));
  return bands;
}

/// The slabs end the workspace, and a band's leave most of their room as it was.
bool ran_in_bands(const Layer& layer) {
  const Prepared prepared = layer.prepare();
  REQUIRE(prepared.run({}).ok());
  const auto touched = std::ranges::count_if(prepared.workspace.span().last(300'000),
                                             [](std::byte b) { return b != std::byte{0xff}; });
  return touched < 100'000;
}

void check_same_bits_as_whole(const Layer& layer) {
  Layer whole = layer;
  whole.problem.tuning.band_rows = limit;
  for (const Isa isa : available_isas()) {
    REQUIRE(whole.run(isa).ok());
    const auto output = layer.output.bytes().span();
    const std::vector expected(output.begin(), output.end());
    layer.output.bytes().poison();
    REQUIRE(layer.run(isa).ok());
    CHECK(std::ranges::equal(output, expected));
  }
  CHECK(layer.mismatch(layer.expected()).empty());
}

TEST_CASE("Bands give the bits of the whole map, at each border", "[bounds]") {
  for (const Types types : {Types::single, Types::half}) {
    for (const Border border : {Border::zero, Border::clamp, Border::clamp_inside}) {
      Problem problem = tall(types, border);
      problem.coordinates = static_cast<Coordinates>(border);
      const Layer layer(problem);
      layer.offset.set(0, 1, 70, 3, nan);
      layer.offset.set(1, 0, 90, 4, -inf);
      layer.offset.set(1, 1, 0, 5, -inf);
      layer.offset.set(0, 1, 149, 6, inf);
      INFO(problem.describe());
      CHECK(ran_in_bands(layer));
      check_same_bits_as_whole(layer);
    }
  }
}

TEST_CASE("Bands take an input and a grid in channel blocks") {
  Problem problem = tall();
  problem.blocks = {.input = 8, .output = 4};
  const Layer layer(problem);
  CHECK(ran_in_bands(layer));
  check_same_bits_as_whole(layer);

  const Tensor grid(layer.offset.shape(), {.channel_block = 4});
  grid.assign(layer.offset.values());
  auto spec = spec_of(*make_any_sample<float>({Coordinates::pixel}, {}));
  spec.tuning = problem.tuning;
  const AnySample op(spec);
  const Bytes workspace(op.plan(problem.input, problem.grid)->workspace_bytes);
  layer.output.bytes().poison();
  REQUIRE(
      op.run({any_view(layer.input.view<const float, nchw>()),
              any_view(grid.view<const float, nchw>()), any_view(layer.output.view<float, nchw>())},
             workspace.span())
          .ok());
  CHECK(layer.mismatch(layer.expected()).empty());
}

TEST_CASE("Bands follow the grid, until it scatters") {
  Layer layer(tall());
  CHECK(bands_of(layer).size() >= 6);
  CHECK(ran_in_bands(layer));

  SECTION("upside down") {
    reference::for_each_element({2, 1, 150, 21}, [&](Index n, Index, Index y, Index x) {
      layer.offset.set(n, 1, y, x, 127 - layer.offset.get(n, 1, y, x));
    });
    CHECK(bands_of(layer).front().input.first > 100);
    CHECK(bands_of(layer).back().input.first == 0);
  }
  SECTION("a far sample") {
    layer.offset.set(0, 1, 100, 7, 2);
    const std::vector<detail::Band> bands = bands_of(layer);
    CHECK(bands.front().input.count <= band_height);
    CHECK(bands.back().input.count == 128);
    CHECK_FALSE(ran_in_bands(layer));
  }
  SECTION("no sample at all") {
    layer.offset.fill([] { return nan; });
    CHECK(bands_of(layer).size() == 1);
  }
  check_same_bits_as_whole(layer);
}

}  // namespace
}  // namespace dcnops::test
