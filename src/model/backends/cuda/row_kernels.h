#pragma once

#include "src/model/backends/cuda/team.h"
#include "src/model/batch_entries.h"

// The kernels whose task is one row of a matrix. A matrix is contiguous unless it has a stride. team.h says
// how to read them.

namespace patchsweep::model::cuda {

template <class Operand>
struct LookUp {
  static constexpr int team_size = block_size;

  const Operand* matrix;
  const int32_t* rows;
  int64_t width;
  float* output;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int32_t row = rows[task];
    for (int64_t i = team.lane; i < width; i += Team::size)
      output[task * width + i] = row == no_row ? 0 : widen(matrix[row * width + i]);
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

  float* stream;
  const float* branch;  // may be null
  NormOptions norm;
  int64_t width;
  Output* output;  // may be the stream itself

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    float* const x = stream + row * width;
    if (branch != nullptr) {
      for (int64_t i = team.lane; i < width; i += Team::size) x[i] += branch[row * width + i];
    }
    float mean = 0;
    if (norm.subtracts_mean) {
      for (int64_t i = team.lane; i < width; i += Team::size) mean += x[i];
      mean = team.sum(mean) / static_cast<float>(width);
    }
    float factor = 1;
    if (norm.is_on) {
      float squares = 0;
      for (int64_t i = team.lane; i < width; i += Team::size) squares += (x[i] - mean) * (x[i] - mean);
      factor = 1 / sqrtf(team.sum(squares) / static_cast<float>(width) + norm.epsilon);
    }
    for (int64_t i = team.lane; i < width; i += Team::size) {
      float value = (x[i] - mean) * factor;
      if (norm.weight != nullptr) value *= norm.weight[i] + norm.weight_offset;
      if (norm.bias != nullptr) value += norm.bias[i];
      store(value, output[row * width + i]);
    }
  }
};

enum class GateFunction { silu, gelu, gelu_tanh, relu };

// A task is one stretch of one row, so that a few rows still fill the GPU.
template <class Operand>
struct Gate {
  static constexpr int team_size = block_size;
  static constexpr int64_t stretch = 2048;

  const Operand* wide;
  GateFunction function;
  bool is_gated;
  int64_t width;
  int64_t stretches;  // in a row
  Operand* output;

  PATCHSWEEP_ON_DEVICE float activated(float x) const {
    switch (function) {
      case GateFunction::silu: return x / (1 + expf(-x));
      case GateFunction::gelu: return 0.5F * x * (1 + erff(x * 0.70710678F));
      case GateFunction::gelu_tanh: return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x)));
      case GateFunction::relu: break;
    }
    return x < 0 ? 0 : x;
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int64_t row = task / stretches;
    const int64_t first = task % stretches * stretch;
    const int64_t end = first + stretch < width ? first + stretch : width;
    const Operand* __restrict__ const x = wide + row * width * (is_gated ? 2 : 1);
    Operand* __restrict__ const y = output + row * width;
    for (int64_t i = first + team.lane; i < end; i += Team::size)
      store(activated(widen(x[i])) * (is_gated ? widen(x[width + i]) : 1), y[i]);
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
