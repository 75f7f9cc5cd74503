#include "src/model/backends/cuda/graph_cache.h"

#include "src/base/strings.h"

namespace patchsweep::model::cuda {

GraphCache::GraphCache() : is_on_(!environment_variable("PATCHSWEEP_NO_CUDA_GRAPHS")) {}

void GraphCache::run(const std::vector<int64_t>& shape, const std::function<void()>& work) {
  constexpr size_t most_shapes = 256;
  if (!is_on_) return work();
  if (!seen_.contains(shape)) {
    if (seen_.size() == most_shapes) clear();
    seen_.insert(shape);
    // Only a shape that comes again is worth a capture. This first run also lets cuBLAS and NCCL set
    // themselves up, which they may not do inside one.
    return work();
  }
  if (!replays_.contains(shape)) {
    if (!pool_) {
      // The allocator cannot free anything during a capture, so the pools of destroyed graphs must go now.
      release_cached_memory();
      pool_ = make_graph_pool();
    }
    replays_.emplace(shape, pool_->capture(work));
  }
  replays_.at(shape)();
}

void GraphCache::clear() {
  replays_.clear();
  seen_.clear();
  pool_.reset();
}

}  // namespace patchsweep::model::cuda
