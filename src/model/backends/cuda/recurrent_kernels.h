#pragma once

#include "src/model/backends/cuda/packs.h"
#include "src/model/batch_entries.h"

// The kernels of a recurrent layer, whose equations are in delta_rule.h. team.h says how to read them.

namespace patchsweep::model::cuda {

// A task is one row.
template <class Operand>
struct StoreRecords {
  static constexpr int team_size = block_size;

  const Operand* qkv;
  const Operand* rates;
  int channels;
  int rate_count;
  const int32_t* row_records;
  Operand* records;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    Operand* const record = records + int64_t{row_records[row]} * (channels + rate_count);
    for (int i = team.lane; i < channels + rate_count; i += Team::size)
      record[i] = i < channels ? qkv[row * channels + i] : rates[row * rate_count + i - channels];
  }
};

// A task takes a few columns of one head's state through one run. The columns do not touch each other, and
// stay in registers meanwhile: a thread holds every `Team::size`th row of them. A head's state is [strips,
// key, columns].
template <class Operand>
struct DeltaSteps {
  static constexpr int team_size = warp_size;
  static constexpr int columns = 8;
  static constexpr int widest_key = 128;
  static constexpr int taps_read = 4;

  const RecurrentRun* runs;
  const int32_t* listed;  // the runs' records
  const Operand* records;
  int heads;
  int key_heads;
  int key_dim;
  int dim;
  int strips;  // of a head
  float epsilon;
  const float* taps;  // [taps, channels]
  const float* log_speeds;
  const float* decay_biases;
  float* states;
  int64_t state_size;
  float* outputs;  // [rows, heads, dim]

  using Row = Pack<float, columns>;

  template <class Team>
  struct Share {
    static constexpr int size = widest_key / Team::size;
    float numbers[size];
  };

  PATCHSWEEP_ON_DEVICE int channels() const { return 2 * key_heads * key_dim + heads * dim; }
  PATCHSWEEP_ON_DEVICE const Operand* record_at(int place) const {
    return records + int64_t{listed[place]} * (channels() + 2 * heads);
  }

  // `place` is the token's in the list of records.
  PATCHSWEEP_ON_DEVICE float convolved(int place, int channel) const {
    float sum = 0;
    PATCHSWEEP_UNROLL
    for (int tap = 0; tap < taps_read; ++tap) {
      const int own = place + tap + 1 - taps_read;
      if (listed[own] != no_row)
        sum = fmaf(widen(record_at(own)[channel]), taps[tap * channels() + channel], sum);
    }
    return sum * sigmoid(sum);
  }

  // This thread's share of a query or a key.
  template <class Team>
  PATCHSWEEP_ON_DEVICE Share<Team> of_length(float length, int place, int first_channel,
                                             const Team& team) const {
    Share<Team> share{};
    float squares = 0;
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      if (i < key_dim) share.numbers[j] = convolved(place, first_channel + i);
      squares = fmaf(share.numbers[j], share.numbers[j], squares);
    }
    const float factor = length / sqrtf(team.sum(squares) + epsilon);
    PATCHSWEEP_UNROLL
    for (float& number : share.numbers) number *= factor;
    return share;
  }

  // One column of the state, read with a query or a key.
  template <class Team>
  PATCHSWEEP_ON_DEVICE float read(const Row* rows, int column, const Share<Team>& reader,
                                  const Team& team) const {
    float sum = 0;
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      if (j * Team::size >= key_dim) break;
      sum = fmaf(rows[j][column], reader.numbers[j], sum);
    }
    return team.sum(sum);
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void take_step(Row* rows, int place, int head, int first_column,
                                      const Team& team) const {
    const int key_width = key_heads * key_dim;
    const Share<Team> key = of_length(1, place, key_width + head / (heads / key_heads) * key_dim, team);
    const Operand* const rates = record_at(place) + channels();
    const float rate = widen(rates[heads + head]) + decay_biases[head];
    const float decay = expf(-expf(log_speeds[head]) * (fmaxf(rate, 0) + log1pf(expf(-fabsf(rate)))));
    const float strength = sigmoid(widen(rates[head]));
    PATCHSWEEP_UNROLL
    for (int column = 0; column < columns; ++column) {
      const int own = first_column + column;
      const float value = own < dim ? convolved(place, 2 * key_width + head * dim + own) : 0;
      const float change = strength * fmaf(-decay, read(rows, column, key, team), value);
      PATCHSWEEP_UNROLL
      for (int j = 0; j < Share<Team>::size; ++j) {
        if (j * Team::size >= key_dim) break;
        rows[j][column] = fmaf(key.numbers[j], change, decay * rows[j][column]);
      }
    }
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const auto [run_index, part] = divide(task, heads * strips);
    const auto [head, strip] = divide(part, strips);
    const RecurrentRun run = runs[run_index];
    const auto row_in = [&, first = int64_t{part} * key_dim](int32_t state, int i) {
      return states + state * state_size + (first + i) * columns;
    };
    Row rows[Share<Team>::size]{};
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      if (run.from_state != no_row && i < key_dim) rows[j] = load<columns>(row_in(run.from_state, i));
    }
    PATCHSWEEP_KEEP_LOOP
    for (int token = 0; token < run.replayed + run.rows; ++token) {
      const int place = run.first_record + token;
      take_step(rows, place, head, strip * columns, team);
      if (token < run.replayed) continue;
      const float length = 1 / sqrtf(static_cast<float>(key_dim));
      const Share<Team> query = of_length(length, place, head / (heads / key_heads) * key_dim, team);
      float* const output = outputs + (int64_t{run.first_row + token - run.replayed} * heads + head) * dim;
      PATCHSWEEP_UNROLL
      for (int column = 0; column < columns; ++column) {
        const float number = read(rows, column, query, team);
        if (team.lane == 0 && strip * columns + column < dim) output[strip * columns + column] = number;
      }
    }
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      if (run.to_state != no_row && i < key_dim) store(rows[j], row_in(run.to_state, i));
    }
  }
};

// A task is one head of one row, whose output is normed and then multiplied by the SiLU of its gate.
template <class Operand>
struct NormAndGate {
  static constexpr int team_size = warp_size;

  const float* heads;
  const float* gates;
  const float* weight;
  int dim;
  float epsilon;
  Operand* output;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const float* const x = heads + task * dim;
    float squares = 0;
    for (int i = team.lane; i < dim; i += Team::size) squares += x[i] * x[i];
    const float factor = 1 / sqrtf(team.sum(squares) / static_cast<float>(dim) + epsilon);
    for (int i = team.lane; i < dim; i += Team::size) {
      const float gate = gates[task * dim + i];
      store(x[i] * factor * weight[i] * gate * sigmoid(gate), output[task * dim + i]);
    }
  }
};

}  // namespace patchsweep::model::cuda
