#pragma once

#include <functional>
#include <memory>

#include "src/arch/weight_store.h"
#include "src/base/collective.h"
#include "src/core/sampling.h"
#include "src/model/batch.h"

namespace patchsweep::model {

struct ModelOptions {
  Dtype dtype = Dtype::float32;
  std::optional<int> gpu;        // unset: the CPU
  bool uses_reference = false;   // in place of the device's fast backend
  bool rounds_like_gpu = false;  // the reference on a CPU then rounds its operands to the dtype
};

// A token that may follow the final state in a vector.
struct NextToken {
  VectorId state = 0;
  TokenId token = 0;
};

// One choice of the token that follows the final state in a vector.
struct Draw {
  VectorId state = 0;
  double uniform = 0;
};

// A model on its device: the weights, the memory of the KV pool, and a table of vectors. Callers name slots
// and vectors by number, so neither they nor this header need libtorch, which is slow to compile.
class Model {
 public:
  Model(const arch::Architecture& architecture, const arch::WeightStore& store, const ModelOptions& options,
        Collective& group);
  ~Model();

  // Calls to any other method belong inside this one, which turns libtorch's errors into ours: OutOfMemory,
  // DeviceFault or Error.
  void guarded(const std::function<void()>& body);

  const arch::Architecture& architecture() const;

  // Makes room for at least so many. The slots may lose their contents, but the vectors keep theirs.
  void reserve_slots(int64_t count);
  void reserve_vectors(int64_t count);

  // Frees all but the weights.
  void release_memory();

  void move_keys(std::span<const KvMove> moves);
  void write_vectors(const std::vector<VectorId>& vectors, const std::vector<float>& numbers);
  std::vector<float> read_vectors(const std::vector<VectorId>& vectors);

  void forward(std::vector<Sequence> sequences, Phase phase);

  // Logits are large, so these two make those of only `rows_at_once` states at a time. Entries with the same
  // state should be neighbours.
  std::vector<float> log_probabilities(std::span<const NextToken> wanted, int64_t rows_at_once);

  // Every rank of a group gets the first rank's tokens. A token is -1 where the logits were not finite.
  std::vector<TokenId> sample(std::span<const Draw> draws, const Sampling& sampling, int64_t rows_at_once);

  // Tokens that have gone through a stage, summed over stages: the work done, whatever the machine's speed.
  int64_t work_done() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Whether `own` is true on any rank of the group. All of them call this together.
bool holds_on_any_rank(bool own, std::optional<int> gpu, Collective& group);

}  // namespace patchsweep::model
