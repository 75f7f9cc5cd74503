#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "src/base/collective.h"

namespace at {
class Tensor;  // NOLINT(bugprone-forward-declaration-namespace): libtorch also declares one in caffe2
}

// All that the model asks of CUDA itself, with `launch` in kernels.h. A program links one definition:
// runtime/present.cpp, runtime/absent.cpp, or the tests' simulated device. The rest of the CUDA backend is
// therefore compiled, and tested, in every build.

namespace patchsweep::model::cuda {

// Makes this the calling thread's GPU, with a stream of its own, since the default one cannot be captured.
void use_gpu(int index);

DeviceStream current_stream();

// From Ampere on, a GPU has bfloat16 products and flash attention.
bool has_bfloat16(int gpu);

// Queues a copy from the host. It does not wait for the GPU, and the source may be freed at once.
void upload(const at::Tensor& from, const at::Tensor& to);

// CUDA graphs that share one pool of memory. That is safe because none leaves a result there.
class GraphPool {
 public:
  virtual ~GraphPool() = default;

  // Records the work without doing it, and returns what replays it. That is valid while the pool lives.
  virtual std::function<void()> capture(const std::function<void()>& work) = 0;
};

std::unique_ptr<GraphPool> make_graph_pool();

// Gives the driver back what libtorch's allocator holds but does not use. That includes destroyed graphs'
// pools.
void release_cached_memory();
int64_t reserved_bytes();

// The error that every CUDA call of this process will now give, if there is one.
std::optional<std::string> lasting_fault();

}  // namespace patchsweep::model::cuda
