#pragma once

#include "src/model/backends/cuda/matrix_rows.h"
#include "src/model/batch_entries.h"

// The kernels whose task is one row of a matrix. A matrix is contiguous unless it has a stride. team.h says
// how to read them.

namespace patchsweep::model::cuda {

template <class Matrix>
struct LookUp {
  static constexpr int team_size = block_size;

  Matrix matrix;
  const int32_t* rows;
  int64_t width;
  float* output;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int32_t row = rows[task];
    for (int i = team.lane; i < width; i += Team::size)
      output[task * width + i] = row == no_row ? 0 : matrix.after(row * width).at(i);
  }
};

struct CopyRows {
  static constexpr int team_size = block_size;

  const float* from;
  const RowCopy* copies;
  int64_t width;
  float* to;
  int64_t to_stride;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const RowCopy copy = copies[task];
    if (copy.from == no_row) return;
    for (int64_t i = team.lane; i < width; i += Team::size)
      to[copy.to * to_stride + i] = from[copy.from * width + i];
  }
};

struct EditRows {
  static constexpr int team_size = block_size;

  float* activations;
  const RowEdit* edits;
  const float* vectors;
  int64_t vector_stride;
  int64_t width;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const RowEdit edit = edits[task];
    if (edit.row == no_row) return;
    float* const x = activations + edit.row * width;
    const float* const vector = vectors + edit.vector * vector_stride;
    const float* const reader = vectors + edit.reader * vector_stride;
    float along = edit.gain;
    if (edit.pull != 0) {
      float dot = 0;
      for (int64_t i = team.lane; i < width; i += Team::size) dot += x[i] * reader[i];
      along += edit.pull * team.sum(dot);
    }
    for (int64_t i = team.lane; i < width; i += Team::size)
      x[i] = (edit.keep == 0 ? 0 : edit.keep * x[i]) + (along == 0 ? 0 : along * vector[i]);
  }
};

struct NormOptions {
  bool is_on = false;
  bool subtracts_mean = false;
  const float* weight = nullptr;  // each of these two may be null
  const float* bias = nullptr;
  float weight_offset = 0;
  float epsilon = 0;
};

template <class Output>
struct AddAndNorm {
  static constexpr int team_size = block_size;
  static constexpr int pack_size = 4;

  float* stream;
  const float* branch;  // may be null
  NormOptions norm;
  int width;
  Output* output;  // may be the stream itself

  bool has_whole_packs() const { return width % pack_size == 0; }

  // Returns this thread's share of the row's sum, or for an RMS norm of the sum of its squares.
  template <class Team>
  PATCHSWEEP_ON_DEVICE float add_branch(float* x, int64_t row, const Team& team) const {
    float share = 0;
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < width; i += Team::size * Team::pack) {
      auto sum = load<Team::pack>(x + i);
      if (branch != nullptr) {
        const auto added = load<Team::pack>(branch + row * width + i);
        for (int j = 0; j < Team::pack; ++j) sum[j] += added[j];
        store(sum, x + i);
      }
      for (const float number : sum.numbers) share += number * (norm.subtracts_mean ? 1 : number);
    }
    return share;
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE float variance(const float* x, float mean, const Team& team) const {
    float squares = 0;
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < width; i += Team::size * Team::pack) {
      const auto pack = load<Team::pack>(x + i);
      for (const float number : pack.numbers) squares += (number - mean) * (number - mean);
    }
    return team.sum(squares) / static_cast<float>(width);
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    float* const x = stream + row * width;
    const float moment = team.sum(add_branch(x, row, team)) / static_cast<float>(width);
    const float mean = norm.subtracts_mean ? moment : 0;
    const float mean_square = norm.subtracts_mean ? variance(x, mean, team) : moment;
    const float factor = norm.is_on ? 1 / sqrtf(mean_square + norm.epsilon) : 1;
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < width; i += Team::size * Team::pack) {
      auto values = load<Team::pack>(x + i);
      for (float& value : values.numbers) value = (value - mean) * factor;
      if (norm.weight != nullptr) {
        const auto weights = load<Team::pack>(norm.weight + i);
        for (int j = 0; j < Team::pack; ++j) values[j] *= weights[j] + norm.weight_offset;
      }
      if (norm.bias != nullptr) {
        const auto biases = load<Team::pack>(norm.bias + i);
        for (int j = 0; j < Team::pack; ++j) values[j] += biases[j];
      }
      store(values, output + row * width + i);
    }
  }
};

enum class GateFunction { silu, gelu, gelu_tanh, relu };

// A task is one stretch of one row, so that a few rows still fill the GPU.
template <class Operand>
struct Gate {
  static constexpr int team_size = block_size;
  static constexpr int pack_size = 16 / sizeof(Operand);
  static constexpr int stretch = 2048;

  const Operand* wide;
  GateFunction function;
  bool is_gated;
  int width;
  int stretches;  // in a row
  Operand* output;

  bool has_whole_packs() const { return width % pack_size == 0; }

  template <int Size>
  PATCHSWEEP_ON_DEVICE void activate(Pack<float, Size>& pack) const {
    switch (function) {
      case GateFunction::silu:
        for (float& x : pack.numbers) x *= sigmoid(x);
        break;
      case GateFunction::gelu:
        for (float& x : pack.numbers) x *= 0.5F * (1 + erff(x * 0.70710678F));
        break;
      case GateFunction::gelu_tanh:
        // Half of 1 + tanh(u) is the sigmoid of 2u.
        for (float& x : pack.numbers) x *= sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
        break;
      case GateFunction::relu:
        for (float& x : pack.numbers) x = x < 0 ? 0 : x;
        break;
    }
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const auto [row, part] = divide(task, stretches);
    const int first = part * stretch;
    const int end = first + stretch < width ? first + stretch : width;
    const Operand* const x = wide + int64_t{row} * width * (is_gated ? 2 : 1);
    PATCHSWEEP_KEEP_LOOP
    for (int i = first + team.lane * Team::pack; i < end; i += Team::size * Team::pack) {
      auto values = load<Team::pack>(x + i);
      // This load comes before the arithmetic, so that both are under way at once.
      const auto factors = is_gated ? load<Team::pack>(x + width + i) : values;
      activate(values);
      for (int j = 0; is_gated && j < Team::pack; ++j) values[j] *= factors[j];
      store(values, output + int64_t{row} * width + i);
    }
  }
};

// Multiplies a row by the sigmoid of its gates.
template <class Number>
struct SigmoidGate {
  static constexpr int team_size = block_size;

  Number* x;
  const float* gates;
  int width;
  bool has_one_gate;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    for (int64_t i = row * width + team.lane; i < (row + 1) * width; i += Team::size)
      store(widen(x[i]) * sigmoid(gates[has_one_gate ? row : i]), x[i]);
  }
};

// gpt-oss's activation, as architecture.h gives it.
template <class Operand>
struct ClampedSwiglu {
  static constexpr int team_size = block_size;
  static constexpr int pack_size = 4;

  const Operand* wide;
  int width;
  float limit;
  float slope;
  Operand* output;

  bool has_whole_packs() const { return width % pack_size == 0; }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < width; i += Team::size * Team::pack) {
      const auto pairs = load<2 * Team::pack>(wide + 2 * (row * width + i));
      Pack<float, Team::pack> values{};
      for (int j = 0; j < Team::pack; ++j) {
        const float gate = pairs[2 * j] > limit ? limit : pairs[2 * j];
        const float up =
            fabsf(pairs[2 * j + 1]) > limit ? copysignf(limit, pairs[2 * j + 1]) : pairs[2 * j + 1];
        values[j] = (up + 1) * gate * sigmoid(slope * gate);
      }
      store(values, output + row * width + i);
    }
  }
};

// Zeroes what top-k and then top-p leave out of each row of weights. Each is a threshold, found by bisection,
// so nothing is sorted and the host never waits.
struct KeepLikeliest {
  static constexpr int team_size = block_size;

  float* weights;
  int64_t width;
  int top_k;    // 0 is off
  float top_p;  // 1 is off

  // The number of the weights that reach the threshold, or their sum.
  template <class Team>
  PATCHSWEEP_ON_DEVICE float measure(const float* row, float threshold, bool counts, const Team& team) const {
    float sum = 0;
    for (int64_t i = team.lane; i < width; i += Team::size) {
      if (row[i] >= threshold) sum += counts ? 1 : row[i];
    }
    return team.sum(sum);
  }

  // Positive floats are in the order of their bits, so the highest threshold whose measure is enough can be
  // built a bit at a time. Weights are at most 1, whose two top bits are clear.
  template <class Team>
  PATCHSWEEP_ON_DEVICE void keep(float* row, float needed, bool counts, const Team& team) const {
    uint32_t bits = 0;
    for (uint32_t bit = 1U << 29U; bit != 0; bit >>= 1U) {
      if (measure(row, float_with_bits(bits | bit), counts, team) >= needed) bits |= bit;
    }
    for (int64_t i = team.lane; i < width; i += Team::size) {
      if (row[i] < float_with_bits(bits)) row[i] = 0;
    }
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    float* const row = weights + task * width;
    if (top_k > 0) keep(row, static_cast<float>(top_k), true, team);
    if (top_p < 1) keep(row, top_p * measure(row, 0, false, team), false, team);
  }
};

}  // namespace patchsweep::model::cuda
