#include "src/engine/replay.h"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>

#include <cstdlib>

namespace patchsweep {

Step record_on_gpu(Step step) {
  if (const char* refusal = std::getenv("PATCHSWEEP_NO_CUDA_GRAPHS"); refusal != nullptr && *refusal != '\0')
    return step;
  // The default stream cannot be recorded. One other serves throughout, since cuBLAS keeps memory for each.
  thread_local const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  c10::cuda::getCurrentCUDAStream().synchronize();
  const c10::cuda::CUDAStreamGuard on_that_stream(stream);
  step();  // libraries set themselves up on first use, which a recording may not hold
  stream.synchronize();

  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  Tensor output;
  graph->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
  try {
    output = step();
  } catch (...) {
    graph->capture_end();  // or the stream would go on recording
    throw;
  }
  graph->capture_end();
  return [graph, output] {
    graph->replay();
    return output;
  };
}

}  // namespace patchsweep
