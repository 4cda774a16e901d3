// The fork-joins that come with the library.
#include <memory>
#include <new>

#include "boundary.hpp"
#include "dcnops/thread_pool.hpp"

using namespace dcnops;

struct dcnops_pool : ThreadPool {
  using ThreadPool::ThreadPool;
};

namespace {

struct Work {
  dcnops_task* task;
  void* context;
};

}  // namespace

dcnops_status dcnops_create_pool(int32_t threads, dcnops_pool** pool, dcnops_error* error) {
  return c::report(error, [&]() -> Status {
    DCNOPS_TRY(c::check_given("pool", pool));
    std::unique_ptr<dcnops_pool> made(new (std::nothrow) dcnops_pool(threads));
    if (!made) return c::error(StatusCode::out_of_memory, "pool: could not allocate it");
    DCNOPS_TRY(made->status());
    *pool = made.release();
    return {};
  });
}

void dcnops_destroy_pool(dcnops_pool* pool) { delete pool; }

int32_t dcnops_pool_size(const dcnops_pool* pool) { return pool != nullptr ? pool->size() : 1; }

int dcnops_pool_fork_join(void* user, int count, dcnops_task* task, void* context) {
  if (user == nullptr) return 1;
  Work work{task, context};
  const auto run = [](void* opaque, int index) noexcept {
    const Work& self = *static_cast<Work*>(opaque);
    self.task(self.context, index);
  };
  (*static_cast<dcnops_pool*>(user))(count, {run, &work});
  return 0;
}

int dcnops_range_fork_join(void* user, int count, dcnops_task* task, void* context) {
  if (user == nullptr) return 1;
  Work work{task, context};
  const auto run = [](int64_t begin, int64_t end, void* opaque) {
    const Work& self = *static_cast<Work*>(opaque);
    for (int64_t index = begin; index < end; ++index)
      self.task(self.context, static_cast<int>(index));
  };
  return (*static_cast<dcnops_parallel_for**>(user))(0, count, 1, run, &work);
}
