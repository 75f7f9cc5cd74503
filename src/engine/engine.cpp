#include "src/engine/engine.h"

#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>

#include <cmath>

#include "src/base/random.h"
#include "src/engine/tasks/capture.h"
#include "src/engine/tasks/generation.h"
#include "src/engine/tasks/likelihood.h"
#include "src/engine/tasks/plain_scoring.h"
#include "src/engine/tasks/scoring.h"

namespace patchsweep {
namespace {

bool is_out_of_memory(const c10::Error& error) {
  const std::string_view message = error.what_without_backtrace();
  const auto says = [&](const char* words) { return message.find(words) != std::string_view::npos; };
  // Only the CUDA allocator has an exception of its own.
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr || says("can't allocate memory") ||
         says("out of memory") || says("CUBLAS_STATUS_ALLOC_FAILED");
}

// Matrices keep a unit variance from layer to layer, and vectors lie near one, so that every weight matters.
Tensor random_block(const StoredBlock& block) {
  const Tensor numbers = at::empty({block.rows.size, block.columns.size}, at::kFloat);
  const Digest stream = hash_bytes(block.name);
  const bool is_vector = block.shape.size() == 1;
  const double spread =
      is_vector ? 1 : std::sqrt(12.0 / static_cast<double>(block.shape[block.transposed ? 0 : 1]));
  float* next = numbers.mutable_data_ptr<float>();
  for (int64_t row = block.rows.begin; row < block.rows.end(); ++row) {
    for (int64_t column = block.columns.begin; column < block.columns.end(); ++column) {
      *next++ = static_cast<float>((is_vector ? 1 : 0) + (uniform(stream, row, column) - 0.5) * spread);
    }
  }
  return numbers;
}

}  // namespace

Engine Engine::with_random_weights(const Architecture& architecture, const EngineOptions& options,
                                   Collective& group) {
  return {architecture, random_block, options, group};
}

Engine::Engine(const Architecture& architecture, const BlockReader& read, const EngineOptions& options,
               Collective& group)
    : acts_as_gpu_(options.gpu || options.acts_as_gpu) {
  const c10::InferenceMode no_gradients;
  const at::Device device =
      options.gpu ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(*options.gpu)) : at::Device(at::kCPU);
  try {
    model_ = std::make_unique<Transformer>(
        architecture, read, at::TensorOptions(scalar_type_of(options.dtype)).device(device),
        acts_as_gpu_ || options.dtype != Dtype::float32 ? std::make_unique<Kernels>() : make_vector_kernels(),
        group);
  } catch (const c10::Error& error) {
    if (!is_out_of_memory(error)) throw Error("libtorch failed: {}", error.what_without_backtrace());
    throw InputError(
        "the weights do not fit on this device; raise --tp ('patchsweep plan' shows the memory per rank)");
  }
  reader_ = std::make_unique<Reader>(*model_, options.cache_bytes);
}

Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

template <class Body>
auto Engine::guarded(const Body& body) {
  const c10::InferenceMode no_gradients;
  try {
    return body();
  } catch (const c10::Error& error) {
    if (!is_out_of_memory(error)) throw Error("libtorch failed: {}", error.what_without_backtrace());
    reader_->forget();
    throw OutOfMemory("the device ran out of memory");
  }
}

Scores Engine::score(const ScoreTask& task) {
  return guarded([&] { return score_answers(*reader_, task); });
}

std::vector<Scores> Engine::score_unpatched(std::span<const ScoreTask> tasks) {
  return guarded([&] { return score_plain(*reader_, tasks); });
}

std::vector<Sample> Engine::generate(std::span<const GenerateTask> tasks, const GenerateOptions& options) {
  return guarded([&] { return generate_samples(*reader_, tasks, options, acts_as_gpu_); });
}

std::vector<float> Engine::capture(const CaptureTask& task) {
  return guarded([&] { return capture_activations(*reader_, task); });
}

std::vector<double> Engine::log_likelihoods(const std::vector<Tokens>& texts) {
  return guarded([&] { return log_likelihoods_of(*model_, texts); });
}

void Engine::forget() { reader_->forget(); }

int64_t Engine::work_done() const { return model_->work_done(); }

}  // namespace patchsweep
