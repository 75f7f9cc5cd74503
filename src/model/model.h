#pragma once

#include <functional>
#include <memory>

#include "src/arch/weight_store.h"
#include "src/base/collective.h"
#include "src/core/sampling.h"
#include "src/model/batch.h"
#include "src/model/gradients/tasks.h"
#include "src/model/recurrence/ledger.h"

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

struct LikelyToken {
  TokenId token = 0;
  float log_probability = 0;
};

// The final states that a patched run and the clean run have at one position, and the token that follows.
struct StatePair {
  VectorId state = 0;
  VectorId clean_state = 0;
  TokenId token = 0;
};

struct TokenDivergence {
  float log_probability = 0;  // of the token, in the patched run
  float divergence = 0;       // Kullback and Leibler's, of the patched distribution from the clean one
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
  virtual ~Model() = default;

  // Calls to any other method belong inside this one, which turns libtorch's errors into ours: OutOfMemory,
  // DeviceFault or Error.
  virtual void guarded(const std::function<void()>& body) = 0;

  virtual const arch::Architecture& architecture() const = 0;

  // Makes room for at least so many. The slots may lose their contents, but the vectors keep theirs.
  virtual void reserve_slots(int64_t count) = 0;
  virtual void reserve_vectors(int64_t count) = 0;

  // These three serve recurrent layers. The first starts a unit, and the second is told of slots that nobody
  // holds.
  virtual void reserve_recurrence(const RecurrentRoom& room) = 0;
  virtual void forget_slots(KvSpan slots) = 0;
  virtual int64_t free_records() const = 0;

  // Frees all but the weights.
  virtual void release_memory() = 0;

  virtual void move_keys(std::span<const KvMove> moves) = 0;
  virtual void write_vectors(const std::vector<VectorId>& vectors, const std::vector<float>& numbers) = 0;
  virtual std::vector<float> read_vectors(const std::vector<VectorId>& vectors) = 0;

  virtual void forward(std::vector<Sequence> sequences, Phase phase) = 0;

  // Logits are large, so these four make those of only `rows_at_once` states at a time. Entries with the same
  // state should be neighbours.
  virtual std::vector<float> log_probabilities(std::span<const NextToken> wanted, int64_t rows_at_once) = 0;

  // [states, count], the likeliest first.
  virtual std::vector<LikelyToken> likeliest_tokens(std::span<const VectorId> states, int count,
                                                    int64_t rows_at_once) = 0;
  virtual std::vector<TokenDivergence> divergences(std::span<const StatePair> pairs,
                                                   int64_t rows_at_once) = 0;

  // Every rank of a group gets the first rank's tokens. A token is -1 where the logits were not finite.
  virtual std::vector<TokenId> sample(std::span<const Draw> draws, const Sampling& sampling,
                                      int64_t rows_at_once) = 0;

  // These two use gradients, which need the whole model on this rank. The first gives a number for each cell.
  virtual std::vector<double> estimate_effects(const Screening& screening) = 0;
  virtual Trained train(const Training& training, const std::function<void(double share)>& report) = 0;

  // Tokens that have gone through a stage, summed over stages: the work done, whatever the machine's speed.
  virtual int64_t work_done() const = 0;
};

std::unique_ptr<Model> load_model(const arch::Architecture& architecture, const arch::WeightStore& store,
                                  const ModelOptions& options, Collective& group);

// Throws a Halt unless each of the model's bfloat16 products on this GPU gives a row the same bits in any
// batch. Call it before the weights take the memory. The products would otherwise be checked at their first
// use.
void check_products(const arch::Architecture& architecture, int gpu, const Collective& group);

// Whether `own` is true on any rank of the group. All of them call this together.
bool holds_on_any_rank(bool own, std::optional<int> gpu, Collective& group);

}  // namespace patchsweep::model
