#include "src/model/backends/simd/parallel.h"

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/empty.h>

#include <atomic>

namespace patchsweep::model::simd {

// The threads are libtorch's own, borrowed through an iterator: a second OpenMP runtime would spin beside the
// first.
void in_parallel(int64_t tasks, int64_t at_once, c10::function_ref<void(int64_t task)> work) {
  std::atomic<int64_t> next = 0;
  const auto take_tasks = [&](char**, const int64_t*, int64_t, int64_t) {
    while (true) {
      const int64_t first = next.fetch_add(at_once);
      if (first >= tasks) return;
      for (int64_t task = first; task < std::min(tasks, first + at_once); ++task) work(task);
    }
  };
  const int64_t threads = std::min<int64_t>(at::get_num_threads(), parts_of(tasks, at_once));
  if (threads <= 1) return take_tasks(nullptr, nullptr, 0, 0);
  const at::Tensor one_for_each_thread = at::empty({threads}, at::kByte);
  at::TensorIterator::borrowing_nullary_op(one_for_each_thread).for_each(take_tasks, /*grain_size=*/1);
}

}  // namespace patchsweep::model::simd
