#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "src/arch/architecture.h"
#include "src/engine/tasks.h"
#include "src/model/collective.h"

namespace at {
class Tensor;  // NOLINT(bugprone-forward-declaration-namespace): libtorch also declares one in caffe2
}

namespace patchsweep {

struct StoredBlock;
class Reader;
class Transformer;

struct EngineOptions {
  Dtype dtype = Dtype::float32;
  std::optional<int> gpu;  // unset: the CPU
  int64_t cache_bytes = int64_t{1} << 28;
  bool acts_as_gpu = false;  // a CPU then runs the kernels and the padded steps that a GPU would
};

// A loaded model, and all that can be asked of it. Each result depends on the arguments alone, never on what
// is cached from earlier calls. This header is free of libtorch, which is slow to compile.
class Engine {
 public:
  static Engine load(const std::filesystem::path& folder, const EngineOptions& options, Collective& group);

  // Seeded random weights, the same however they are split.
  static Engine with_random_weights(const Architecture& architecture, const EngineOptions& options,
                                    Collective& group);

  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  Scores score(const ScoreTask& task);
  std::vector<Scores> score_unpatched(std::span<const ScoreTask> tasks);

  // All tasks run as one batch. Samples come in the order of the tasks.
  std::vector<Sample> generate(std::span<const GenerateTask> tasks, const GenerateOptions& options);

  // [probes, hidden], row by row.
  std::vector<float> capture(const CaptureTask& task);

  // For each text, the log-probability of all its tokens but the first. All run as one batch, and each has at
  // least two tokens.
  std::vector<double> log_likelihoods(const std::vector<Tokens>& texts);

  // Empties the cache.
  void forget();

  // Tokens that have gone through a stage, summed over stages: the work done, whatever the machine's speed.
  int64_t work_done() const;

 private:
  Engine(const Architecture& architecture, const std::function<at::Tensor(const StoredBlock&)>& read,
         const EngineOptions& options, Collective& group);

  template <class Body>
  auto guarded(const Body& body);

  bool acts_as_gpu_;
  std::unique_ptr<Transformer> model_;
  std::unique_ptr<Reader> reader_;
};

}  // namespace patchsweep
