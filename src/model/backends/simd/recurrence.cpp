#include "src/model/backends/simd/recurrence.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>

#include "src/model/backends/simd/float_rows.h"
#include "src/model/backends/simd/parallel.h"
#include "src/model/backends/simd/simd.h"

namespace patchsweep::model::simd {
namespace {

// Takes runs through one layer, a head at a time.
class Recurrence {
 public:
  Recurrence(const RecurrentInputs& inputs, float norm_epsilon, const Tensor& outputs)
      : shape_(inputs.shape),
        columns_(round_up(shape_.dim, panel_width())),
        norm_epsilon_(norm_epsilon),
        listed_(inputs.plan.records.on_host()),
        records_(inputs.memory.records),
        states_(inputs.memory.states),
        gates_(inputs.gates),
        outputs_(outputs),
        taps_(numbers_of(inputs.weights.taps.values)),
        log_speeds_(numbers_of(inputs.weights.log_speeds.values)),
        decay_biases_(numbers_of(inputs.weights.decay_biases.values)),
        norm_weight_(numbers_of(inputs.weights.norm.values)) {}

  void take(const RecurrentRun& run, int64_t head) const {
    if (run.to_state == no_row && run.rows == 0) return;
    const int64_t head_size = columns_ * shape_.key_dim;
    thread_local Scratch scratch;
    scratch.resize(shape_.key_dim, columns_);
    float* const state = run.to_state == no_row ? scratch.state : states_[run.to_state] + head * head_size;
    if (run.from_state == no_row) {
      std::fill_n(state, head_size, 0.0F);
    } else if (run.from_state != run.to_state) {
      std::copy_n(states_[run.from_state] + head * head_size, head_size, state);
    }
    for (int64_t first = 0; first < run.replayed + run.rows; first += tokens_at_once) {
      const int64_t tokens = std::min(tokens_at_once, run.replayed + run.rows - first);
      const int64_t replayed = std::clamp<int64_t>(run.replayed - first, 0, tokens);
      for (int64_t token = 0; token < tokens; ++token)
        prepare(run.first_record + first + token, head, token >= replayed, scratch, token);
      take_steps({.tokens = tokens,
                  .replayed = replayed,
                  .key_dim = shape_.key_dim,
                  .columns = columns_,
                  .queries = scratch.queries,
                  .keys = scratch.keys,
                  .values = scratch.values,
                  .decays = scratch.decays.data(),
                  .strengths = scratch.strengths.data(),
                  .state = state,
                  .outputs = scratch.outputs});
      for (int64_t token = replayed; token < tokens; ++token)
        norm_and_gate(scratch.outputs + token * columns_, run.first_row + first + token - run.replayed, head);
    }
  }

 private:
  static constexpr int64_t tokens_at_once = 64;

  // One thread's memory. Each part starts at a line of the cache.
  struct Scratch {
    Tensor memory;
    float* state = nullptr;
    float* values = nullptr;
    float* outputs = nullptr;
    float* queries = nullptr;
    float* keys = nullptr;
    std::array<float, tokens_at_once> decays{};
    std::array<float, tokens_at_once> strengths{};

    void resize(int64_t key_dim, int64_t columns) {
      const int64_t size = key_dim * columns + 2 * tokens_at_once * (columns + key_dim);
      if (!memory.defined() || memory.numel() < size) memory = at::empty({size}, at::kFloat);
      state = numbers_of(memory);
      values = state + key_dim * columns;
      outputs = values + tokens_at_once * columns;
      queries = outputs + tokens_at_once * columns;
      keys = queries + tokens_at_once * key_dim;
    }
  };

  // `place` is the token's in the list of records.
  void convolve_at(int64_t place, int64_t first_channel, int64_t count, float* into) const {
    std::array<const float*, arch::convolution_taps> inputs{};
    for (int64_t tap = 0; tap < arch::convolution_taps; ++tap) {
      const int32_t record = listed_[place + tap + 1 - arch::convolution_taps];
      if (record != no_row) inputs[tap] = records_[record] + first_channel;
    }
    convolve(inputs, taps_ + first_channel, shape_.channels(), count, into);
  }

  void scale_to(float* x, float length) const {
    const float factor = length / std::sqrt(dot(x, x, shape_.key_dim) + arch::unit_length_epsilon);
    for (int64_t i = 0; i < shape_.key_dim; ++i) x[i] *= factor;
  }

  void prepare(int64_t place, int64_t head, bool reads, Scratch& scratch, int64_t token) const {
    const int64_t first_of_key = head / (shape_.heads / shape_.key_heads) * shape_.key_dim;
    if (reads) {
      float* const query = scratch.queries + token * shape_.key_dim;
      convolve_at(place, first_of_key, shape_.key_dim, query);
      scale_to(query, 1 / std::sqrt(static_cast<float>(shape_.key_dim)));
    }
    float* const key = scratch.keys + token * shape_.key_dim;
    convolve_at(place, shape_.key_width() + first_of_key, shape_.key_dim, key);
    scale_to(key, 1);
    float* const value = scratch.values + token * columns_;
    convolve_at(place, 2 * shape_.key_width() + head * shape_.dim, shape_.dim, value);
    std::fill(value + shape_.dim, value + columns_, 0.0F);

    const float* const rates = records_[listed_[place]] + shape_.channels();
    const float rate = rates[shape_.heads + head] + decay_biases_[head];
    const float softplus = std::max(rate, 0.0F) + std::log1p(std::exp(-std::abs(rate)));
    scratch.decays[token] = std::exp(-std::exp(log_speeds_[head]) * softplus);
    scratch.strengths[token] = 1 / (1 + std::exp(-rates[head]));
  }

  void norm_and_gate(float* output, int64_t row, int64_t head) const {
    const float mean_square = dot(output, output, shape_.dim) / static_cast<float>(shape_.dim);
    scale(output, 1 / std::sqrt(mean_square + norm_epsilon_), norm_weight_, 0, shape_.dim, output);
    float* const into = outputs_[row] + head * shape_.dim;
    std::copy_n(gates_[row] + head * shape_.dim, shape_.dim, into);
    sigmoid_gate(into, output, 1, 0, shape_.dim);
  }

  arch::RecurrentShape shape_;
  int64_t columns_;
  float norm_epsilon_;
  std::span<const int32_t> listed_;
  Rows records_;
  Rows states_;
  Rows gates_;
  Rows outputs_;
  const float* taps_;
  const float* log_speeds_;
  const float* decay_biases_;
  const float* norm_weight_;
};

void store_records(const RecurrentInputs& inputs) {
  const Rows qkv(inputs.qkv);
  const Rows rates(inputs.rates);
  const Rows records(inputs.memory.records);
  const int64_t channels = inputs.shape.channels();
  in_parallel(inputs.qkv.size(0), rows_at_once(channels), [&](int64_t row) {
    float* const record = records[inputs.plan.row_records.on_host()[row]];
    std::copy_n(qkv[row], channels, record);
    std::copy_n(rates[row], 2 * inputs.shape.heads, record + channels);
  });
}

}  // namespace

Tensor recur(const RecurrentInputs& inputs, float norm_epsilon) {
  store_records(inputs);
  Tensor outputs = at::empty(inputs.gates.sizes(), at::kFloat);
  const Recurrence recurrence(inputs, norm_epsilon, outputs);
  const int64_t heads = inputs.shape.heads;
  for (const std::span<const RecurrentRun> runs :
       {inputs.plan.preparations.on_host(), inputs.plan.runs.on_host()})
    in_parallel(std::ssize(runs) * heads, 1,
                [&](int64_t task) { recurrence.take(runs[task / heads], task % heads); });
  return outputs;
}

}  // namespace patchsweep::model::simd
