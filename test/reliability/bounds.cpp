// Nothing outside a span is touched. A fault here ends the program with SIGSEGV.
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <limits>
#include <random>

#include "dcnops/swish.hpp"
#include "reliability/every.hpp"

namespace dcnops::test {
namespace {

enum class Edge { start, end };

/// Memory whose first or last byte is next to a page that cannot be read.
Allocator against_page(Edge edge) {
  return [edge](std::size_t bytes, std::size_t /*alignment*/) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t inner = (bytes + page - 1) / page * page;
    const std::size_t total = inner + 2 * page;
    void* const mapping = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    std::byte* const first = static_cast<std::byte*>(mapping) + page;
    if (inner != 0) REQUIRE(mprotect(first, inner, PROT_READ | PROT_WRITE) == 0);
    return Memory(edge == Edge::start ? first : first + inner - bytes,
                  [=](std::byte*) { munmap(mapping, total); });
  };
}

/// Memory that starts one element past a cache line, and ends at a page that cannot be read, but
/// for fewer than 64 canaries. Buffers of bytes then need the most room for their own alignment.
Memory misaligned(std::size_t bytes, std::size_t alignment) {
  const std::size_t lines = (alignment + bytes + 63) / 64 * 64;
  const Bytes outer(lines, against_page(Edge::end));
  return {outer.span().data() + alignment, [=](std::byte*) {
            const auto intact = [](std::span<std::byte> canaries) {
              return std::count(canaries.begin(), canaries.end(), std::byte{0xff}) ==
                     std::ssize(canaries);
            };
            CHECK(intact(outer.span().first(alignment)));
            CHECK(intact(outer.span().subspan(alignment + bytes)));
          }};
}

std::vector<Allocator> placements() {
  return {against_page(Edge::start), against_page(Edge::end), misaligned};
}

TEST_CASE("No operator reaches outside its tensors, packed weights or workspace", "[bounds]") {
  std::uint32_t round = 0;
  for (const Allocator& placement : placements()) {
    for_every_variant(round++, [&](const Problem& problem) {
      const Layer layer(problem, placement);
      check_on_every_isa(layer, layer.expected());
    });
  }
}

TEST_CASE("Nor does any route", "[bounds]") {
  std::uint32_t round = 0;
  for (const Allocator& placement : placements()) {
    for_every_route(round++, [&](const Problem& problem) {
      check_route(route_of(problem), problem, placement);
    });
  }
}

TEST_CASE("Nor does any narrow product", "[bounds]") {
  std::uint32_t seed = 0;
  for (const Allocator& placement : placements()) {
    for_every_product([&](Isa isa, const detail::Product& product) {
      const Layer layer(dense_problem(seed++, product), placement);
      run_on(isa, layer);
      check_output(layer);
    });
  }
}

TEST_CASE("No count of channels or pixels makes a vector reach outside", "[bounds]") {
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (Index count = 1; count <= 19; ++count) {
      for (const int block : {0, 1, 4 << count % 3}) {  // 0 for NHWC
        const Problem dense{.types = count % 2 == 0 ? Types::half : Types::single,
                            .layout = block == 0 ? Layout::nhwc : Layout::nchw,
                            .input = {1, count, 1, 20 - count},
                            .outputs = count,
                            .bias = true,
                            .spread = 0.4F,
                            .blocks = {block, block, block, block}};
        Problem depthwise = dense;
        depthwise.groups = count;
        Problem clustered = depthwise;
        clustered.outputs = 2 * count;
        Problem sum = dense;
        sum.op = Op::v4;
        Problem whole = dense;
        whole.is_module = true;
        Problem planes = dense;
        planes.op = Op::sample;
        planes.input = {1, 1 + count % 4, 2, 1 + count};
        planes.grid = {1, 15 + count};
        for (const Problem& problem : {dense, depthwise, clustered, sum, whole, planes}) {
          const Layer layer(problem, against_page(edge));
          check_on_every_isa(layer, layer.expected());
        }
      }
    }
  }
}

TEST_CASE("Nor does a map so large that it is copied in passes, or kept in half", "[bounds]") {
  constexpr Types half = Types::half;
  const Allocator guarded = against_page(Edge::end);
  check_route("product from framed half slabs",
              {.types = half, .input = {1, 35, 124, 125}, .outputs = 2, .stride = {2, 3}}, guarded);
  check_route("depthwise from framed slabs in passes",
              {.input = {1, 21, 150, 151},
               .outputs = 21,
               .stride = {3, 3},
               .groups = 21,
               .offset_groups = 3},
              guarded);
  check_route("sum from framed half slabs",
              {.op = Op::v4, .types = half, .input = {1, 6, 430, 431}, .stride = {3, 3}}, guarded);
  check_route("sum from framed slabs in passes",
              {.op = Op::sample, .input = {1, 19, 128, 129}, .grid = {11, 97}}, guarded);
  check_route("sum from slabs in passes",
              {.op = Op::attention,
               .input = {1, 57, 1, 5001},
               .groups = 3,
               .levels = {{50, 100, 0, 1}, {1, 1, 5000, 1}},
               .grid = {1, 1250}},
              guarded);
}

// This one also runs under -ffast-math, where the values are not defined but the bounds are.
TEST_CASE("No offset becomes an address outside the input", "[bounds][wild]") {
  constexpr float special[] = {std::numeric_limits<float>::quiet_NaN(),
                               inf,
                               3e38F,
                               0x1p32F,
                               0x1p31F,
                               0x1p24F,
                               1e-45F,
                               1e-9F,
                               0,
                               1};
  std::mt19937 bits;
  const auto wild = [&] {
    const auto word = static_cast<std::uint32_t>(bits());
    if (word % 3 == 0) return std::bit_cast<float>(word);
    return special[word / 6 % std::size(special)] * (word % 2 == 0 ? 1.0F : -1.0F);
  };
  for (const Edge edge : {Edge::start, Edge::end}) {
    const auto check = [&](const Problem& problem) {
      const Layer layer(problem, against_page(edge));
      layer.offset.fill(wild);
      layer.mask.fill(wild);
      layer.references.fill(wild);
      layer.offset_bias.fill(wild);
      for_every_isa([&](Isa isa) {
        run_on(isa, layer);
        CHECK(layer.output.gaps_intact());
      });
    };
    for_every_variant(3, check);
    for_every_route(3, check);
  }
}

template <class T>
void check_activation_bounds(const Allocator& placement) {
  for (Index count = 1; count <= 35; ++count) {
    const Storage storage{.is_half = sizeof(T) == 2};
    const Tensor x({1, 1, 1, count}, storage, placement), y({1, 1, 1, count}, storage, placement);
    x.fill([] { return 32.0F; });
    for_every_isa([&](Isa isa) {
      y.bytes().poison();
      require_ok(swish(x.span<const T>(), y.span<T>(), 1, {}, isa));
      require_ok(hard_swish(y.span<const T>(), y.span<T>(), 0.25F, 0.5F, {}, isa));
      CHECK(has_bits(y, bits_of(x)));
    });
  }
}

TEST_CASE("Swish and HardSwish stay within their spans at every length", "[bounds]") {
  for (const Allocator& placement : placements()) {
    check_activation_bounds<float>(placement);
    check_activation_bounds<half>(placement);
  }
}

TEST_CASE("Packed weights work after a move to any address", "[bounds]") {
  const Problem dense{.input = {1, 19, 7, 9}, .outputs = 19, .bias = true};
  Problem depthwise = dense;
  depthwise.groups = 19;
  for (const Problem& problem : {dense, depthwise, as_module(dense)}) {
    for_every_isa([&](Isa isa) {
      const Layer layer(problem, misaligned);
      const Prepared here = layer.prepare(isa), elsewhere = Layer(problem).prepare(isa);
      std::copy_n(elsewhere.packed.span().data(), here.packed.span().size(),
                  here.packed.span().data());
      require_ok(here.run({}));
      CHECK(layer.mismatch(layer.expected()).empty());
    });
  }
}

}  // namespace
}  // namespace dcnops::test
