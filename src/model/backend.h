#pragma once

#include <functional>
#include <memory>

#include "src/base/collective.h"
#include "src/core/sampling.h"
#include "src/model/batch.h"
#include "src/model/recurrence/ledger.h"
#include "src/model/weights.h"

namespace patchsweep::model {

// The angles by which rotary embeddings turn each pair of a head's numbers. Number i pairs with number
// i + pairs, and the numbers after 2 * pairs stay as they are. Both tensors are float32 [rows, pairs], or
// undefined in a model without rotary embeddings.
struct Rotation {
  Tensor cos;
  Tensor sin;
  Tensor query_factors;  // [rows, 1], in a model whose queries grow with their position

  int64_t pairs() const { return cos.defined() ? cos.size(1) : 0; }
};

// One layer of the KV pool. Both are [kv_heads, slots, head_dim], in the operand type.
struct LayerKv {
  Tensor keys;
  Tensor values;
};

// Which keys each row sees, in the form that one backend wants.
class AttentionPlan {
 public:
  virtual ~AttentionPlan() = default;
};

// What attention needs of one layer. The lists and tensors may have more rows than `qkv`.
struct AttentionInputs {
  Tensor qkv;  // float32, which may be overwritten; it has only the queries if the layer makes no keys
  const arch::HeadShard& heads;
  Tensor mean_squares;  // [rows, 2], of the queries and the keys, for a norm across heads
  const Weights::Layer& weights;
  const Rotation& rotation;
  InputList<int32_t> slots;
  LayerKv pool;
  const AttentionPlan& plan;
};

// One recurrent layer's memory.
struct LayerMemory {
  Tensor records;  // [records, record_width], in the operand type
  Tensor states;   // float32 [states, state_size]
};

// What a recurrent layer needs. The plan's list of the rows' records may be longer than the tensors.
struct RecurrentInputs {
  Tensor qkv;  // these two are operands, and make the rows' records
  Tensor rates;
  Tensor gates;  // float32 [rows, heads * dim]
  arch::RecurrentShape shape;
  const Weights::Recurrence& weights;
  LayerMemory memory;
  RecurrentPlan plan;
};

// Where a router sends each row.
struct Routing {
  Tensor experts;  // int32 [rows, active], the one with the highest score first
  Tensor weights;  // float32 [rows, all experts], with zeros for those that are not chosen
};

struct StackShape {
  int64_t count;
  int64_t outputs;
  int64_t inputs;
};

struct BackendSetting {
  arch::Architecture architecture;
  arch::Shard shard;
  at::Device device;
  // Of what enters a matrix product, and of the stored keys and values. All else is float32: the residual
  // stream, the branches, every sum and the logits.
  at::ScalarType operand_type;
};

// The steps of a forward pass, for one rank's part of one model. Activations are [rows, width].
//
// A row's result must not depend on the other rows of a prefill pass, to the last bit. Rounding to bfloat16
// would otherwise turn the smallest difference between a clean and a patched run into an apparent effect.
class Backend {
 public:
  explicit Backend(BackendSetting setting) : setting_(std::move(setting)) {}
  virtual ~Backend() = default;

  const arch::Architecture& architecture() const { return setting_.architecture; }
  const arch::Shard& shard() const { return setting_.shard; }
  at::Device device() const { return setting_.device; }
  at::TensorOptions floats() const { return at::TensorOptions(at::kFloat).device(device()); }
  at::ScalarType operand_type() const { return setting_.operand_type; }
  at::TensorOptions operands() const { return floats().dtype(setting_.operand_type); }

  // The width of what `activate` makes of `wide`.
  int64_t active_width(const Tensor& wide) const { return wide.size(1) / (architecture().gated_mlp ? 2 : 1); }

  // Where the work is queued, in order, on a GPU.
  DeviceStream stream() const;

  // Copies numbers to the device, without waiting for it.
  template <class Number>
  Tensor upload(const std::vector<Number>& numbers) const {
    return upload(numbers.data(), std::ssize(numbers), c10::CppTypeToScalarType<Number>::value);
  }

  // Memory for weights, keys and values, which lasts long and is read often.
  virtual Tensor allocate(at::IntArrayRef shape, at::ScalarType type) const;

  // A stack of matrices, each in the layout that `linear` and `look_up` want. `fill` is given them as [count,
  // outputs, inputs].
  virtual Tensor make_matrices(int64_t count, int64_t outputs, int64_t inputs, at::ScalarType type,
                               const std::function<void(const Tensor&)>& fill) const;

  // One such matrix. `fill` is given it as [outputs, inputs].
  Tensor make_matrix(int64_t outputs, int64_t inputs, at::ScalarType type,
                     const std::function<void(const Tensor&)>& fill) const;

  // False if it needs quantised matrices unpacked as they are loaded.
  virtual bool takes_packed_weights() const { return false; }

  // A stack of quantised matrices. `fill` is given it as `Weight` describes it, before the backend packs it.
  virtual Weight make_packed(const StackShape& shape, const arch::PackedFormat& format,
                             const std::function<void(const Weight&)>& fill) const;

  // How many rows a decode step of so many should be padded to.
  virtual int64_t padded_rows(int64_t rows) const { return rows; }

  // For the batch's first sequences. It may add lists to the batch's inputs.
  virtual std::unique_ptr<AttentionPlan> plan_attention(Batch& batch, int64_t sequences, int window,
                                                        const arch::HeadShard& heads) const = 0;

  // Makes the batch's inputs available, and then does the work of `pass`, by calling it or by replaying a
  // recording of it. `pass` may leave results only in the KV pool, the recurrent memory and the table of
  // vectors.
  virtual void run(Batch&, const std::function<void()>& pass) { pass(); }

  // Call before moving the KV pool or the table of vectors, and before a group starts over.
  virtual void forget_recordings() {}

  // These three serve the plain pass, and give float32. They are rows of the matrix W, x Wᵀ, and x W.
  virtual Tensor rows_of(const Weight& matrix, const std::vector<int32_t>& rows) const;
  virtual Tensor product(const Tensor& x, const Weight& matrix) const;
  virtual Tensor backward_product(const Tensor& x, const Weight& matrix) const;

  // The rest are the steps. Those that take an `InputList` work only inside `run`.
  virtual Tensor tensor_of(const InputList<int32_t>& list) const = 0;

  // Writes rows of the matrix as float32, and zeros for `no_row`.
  virtual void look_up(const Weight& matrix, const InputList<int32_t>& rows, const Tensor& into) const = 0;

  // x is of the operand type, and `into` of that or float32.
  virtual void linear(const Tensor& x, const Weights::Affine& projection, const Tensor& into) const = 0;

  // Adds the branch to the stream, unless it is undefined. Returns the stream as an operand, normalised
  // unless `norm` is null.
  virtual Tensor add_and_norm(const Tensor& stream, const Tensor& branch,
                              const Weights::Affine* norm) const = 0;
  virtual void norm_in_place(const Tensor& x, const Weights::Affine& norm) const = 0;

  // `wide` is [rows, width], or with a gate [rows, 2 * width], the gate first or in turn with up. It may be
  // overwritten.
  virtual Tensor activate(const Tensor& wide) const = 0;

  // From a router's float32 scores, [rows, all experts]. Of two experts that tie, the lower is chosen.
  virtual Routing route(const Tensor& scores, const arch::Experts& experts) const = 0;

  // Puts each row through its experts, and writes the weighted sum of their outputs as float32.
  virtual void mix_experts(const Tensor& x, const Routing& routing, const Weights::Branch& experts,
                           const Tensor& into) const = 0;

  // This rank's sums of the squares of each row's queries and of its keys, times a factor each: [rows, 2].
  virtual Tensor square_sums(const Tensor& qkv, const arch::HeadShard& heads, float query_factor,
                             float key_factor) const = 0;

  // Normalises, clips and rotates, stores the keys and values, and attends. Returns [rows, heads * head_dim].
  virtual Tensor attend(const AttentionInputs& inputs) const = 0;

  // Stores the rows' records and takes the plan's runs. Returns the heads' outputs, normed and gated, as an
  // operand.
  virtual Tensor recur(const RecurrentInputs& inputs) const = 0;

  // Multiplies x, which is float32 or an operand, by the sigmoid of float32 gates: one for each number or for
  // each row.
  virtual void gate(const Tensor& x, const Tensor& gates) const = 0;

  // `vectors` and `to` may be the first columns of a wider matrix.
  virtual void edit(const Tensor& x, const InputList<RowEdit>& edits, const Tensor& vectors) const = 0;
  virtual void copy_rows(const Tensor& from, const InputList<RowCopy>& copies, const Tensor& to) const = 0;

  // `pool` is [planes, slots, width]. The moves are made in their order.
  virtual void move_keys(const Tensor& pool, std::span<const KvMove> moves) const = 0;

  // Turns [rows, vocabulary] logits into weights in proportion to their softmax, with zeros for what top-k
  // and top-p leave out. A row that was not finite gets a NaN. It may overwrite the logits.
  virtual Tensor sampling_weights(const Tensor& logits, const Sampling& sampling) const = 0;

 protected:
  // [outputs, inputs], of a matrix that lies in memory row by row.
  virtual Tensor plain_numbers(const Weight& matrix) const { return matrix.values; }

 private:
  Tensor upload(const void* numbers, int64_t count, at::ScalarType type) const;

  BackendSetting setting_;
};

// Plain libtorch on any device, with float32 arithmetic. The other two are checked against it.
std::unique_ptr<Backend> make_reference_backend(BackendSetting setting);
std::unique_ptr<Backend> make_cuda_backend(BackendSetting setting);

// Its operand type is float32. For the dtype bfloat16, each product rounds its own input.
std::unique_ptr<Backend> make_simd_backend(BackendSetting setting, Dtype dtype);

}  // namespace patchsweep::model
