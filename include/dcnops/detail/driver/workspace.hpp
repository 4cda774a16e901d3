// The layout of the caller's workspace, and the plan that gives its size.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dcnops/detail/driver/route.hpp"
#include "dcnops/detail/driver/schedule.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET {

inline constexpr std::size_t cache_line = 64;

/// The bytes from `address` to the start of a cache line.
inline std::size_t to_alignment(const void* address) noexcept {
  return (0 - reinterpret_cast<std::uintptr_t>(address)) % cache_line;
}

/// A workspace holds the tasks' cursors, then their scratch, then a module's band of offsets, then
/// the slabs.
class Workspace {
 public:
  /// A task's sums stay within this, whatever the number of outputs.
  static constexpr std::size_t sum_bytes = 240 * 1024;

  Workspace(const Route& route, int tasks) noexcept {
    const Reducer& reducer = route.reducer;
    max_units_ = route.units;
    if (reducer.unit_bytes != 0) {
      max_units_ = smaller(max_units_, static_cast<std::int64_t>(sum_bytes / reducer.unit_bytes));
    }
    task_bytes_ = round_up(larger(reducer.scratch_bytes + to_size(max_units_) * reducer.unit_bytes,
                                  route.least_scratch),
                           cache_line);
    scratch_ = to_size(tasks) * sizeof(Cursor);
    band_ = scratch_ + to_size(tasks) * task_bytes_;
    // A band is whole lines, and the slabs take its odd bytes so as to start at one.
    slabs_ = band_ + to_size(route.band_room) / cache_line * cache_line;
    end_ = band_ + to_size(route.band_room + route.room);
  }

  /// With a line for alignment, and one of slack that the last slab's vectors may reach into.
  [[nodiscard]] std::size_t bytes() const noexcept { return end_ + 2 * cache_line; }
  [[nodiscard]] std::int64_t max_units() const noexcept { return max_units_; }

  /// What a task's scratch leaves of the 0.6 MB that the manual allows it.
  [[nodiscard]] std::int64_t spare_bytes() const noexcept {
    return 600'000 - static_cast<std::int64_t>(task_bytes_ + sizeof(Cursor) + 2 * cache_line);
  }

  void place(std::byte* memory) noexcept { base_ = memory + to_alignment(memory); }

  [[nodiscard]] std::byte* cursors() const noexcept { return base_; }
  [[nodiscard]] std::byte* band() const noexcept { return base_ + band_; }
  [[nodiscard]] std::byte* slabs() const noexcept { return base_ + slabs_; }
  [[nodiscard]] std::byte* scratch(int task) const noexcept {
    return base_ + scratch_ + to_size(task) * task_bytes_;
  }

 private:
  std::int64_t max_units_;
  std::size_t task_bytes_, scratch_, band_, slabs_, end_;
  std::byte* base_ = nullptr;
};

inline Result<Plan> plan(const Result<Route>& route, int tasks) noexcept {
  DCNOPS_TRY(route.status());
  DCNOPS_TRY(check_tasks(tasks));
  const Shape& output = route->output;
  return Plan{output, output.size() == 0 ? 0 : Workspace(*route, tasks).bytes()};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
