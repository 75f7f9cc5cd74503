#pragma once

#include "src/model/backends/cuda/tile_product.h"
#include "src/model/batch_entries.h"

// The kernels of a mixture of experts. team.h says how to read them. Each row makes `active` choices, which
// are numbered from row * active on, and `experts` lists the expert of each choice.

namespace patchsweep::model::cuda {

// A task is one row.
struct Route {
  static constexpr int team_size = warp_size;

  const float* scores;
  int count;
  int active;
  bool weights_sum_to_one;
  int32_t* experts;
  float* weights;

  // How many experts come before this one. A NaN counts as the lowest score, so no two have the same rank.
  PATCHSWEEP_ON_DEVICE int rank_of(const float* row, int expert) const {
    const float own = fmaxf(row[expert], -INFINITY);
    int rank = 0;
    for (int other = 0; other < count; ++other) {
      const float score = fmaxf(row[other], -INFINITY);
      rank += score > own || (score == own && other < expert) ? 1 : 0;
    }
    return rank;
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const float* const row = scores + task * count;
    float* const own = weights + task * count;
    float highest = 0;
    for (int expert = team.lane; expert < count; expert += Team::size) {
      const int rank = rank_of(row, expert);
      if (rank == 0) highest = row[expert];
      if (rank < active) experts[task * active + rank] = expert;
      own[expert] = rank < active ? 1 : 0;
    }
    highest = team.sum(highest);

    float total = 0;
    for (int expert = team.lane; expert < count; expert += Team::size) {
      const float term = expf(row[expert] - highest);
      own[expert] *= term;
      total += weights_sum_to_one ? own[expert] : term;
    }
    total = team.sum(total);
    for (int expert = team.lane; expert < count; expert += Team::size) own[expert] /= total;
  }
};

// How many of this thread's share of the choices name the expert. A float32 holds any such count exactly.
template <class Team>
PATCHSWEEP_ON_DEVICE float own_choices(const int32_t* experts, int choices, int64_t expert,
                                       const Team& team) {
  int found = 0;
  for (int choice = team.lane; choice < choices; choice += Team::size)
    found += experts[choice] == expert ? 1 : 0;
  return static_cast<float>(found);
}

// A task is one expert.
struct CountChoices {
  static constexpr int team_size = block_size;

  const int32_t* experts;
  int choices;
  int32_t* counts;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t expert, const Team& team) const {
    const float count = team.sum(own_choices(experts, choices, expert, team));
    if (team.lane == 0) counts[expert] = static_cast<int32_t>(count);
  }
};

// Sorts the choices into tiles, each of which belongs to one expert. A task is one expert, whose tiles follow
// those of the experts before it. Places that are left over keep the `no_row` that they came with.
struct ListChoices {
  static constexpr int team_size = warp_size;

  const int32_t* experts;
  int choices;
  const int32_t* counts;
  int32_t* tiles;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t expert, const Team& team) const {
    int earlier_tiles = 0;
    for (int other = team.lane; other < expert; other += Team::size)
      earlier_tiles += (counts[other] + tile_rows - 1) / tile_rows;
    int place = static_cast<int>(team.sum(static_cast<float>(earlier_tiles))) * tile_rows;

    // Each thread writes its choices after those of the threads before it.
    const float found = own_choices(experts, choices, expert, team);
    for (int lane = 0; lane < Team::size; ++lane) {
      const float of_lane = team.sum(team.lane == lane ? found : 0);
      if (lane < team.lane) place += static_cast<int>(of_lane);
    }
    for (int choice = team.lane; choice < choices; choice += Team::size) {
      if (experts[choice] == expert) tiles[place++] = choice;
    }
  }
};

inline constexpr int expert_strip_outputs = 64;

// Multiplies each choice's row by its expert's matrix. A task is one tile of choices times one strip of
// outputs.
template <class Operand, class Matrices, class Output>
struct ExpertProduct {
  static constexpr int team_size = warp_size;

  PlainRows<Operand> x;
  int choices_per_row;
  Matrices matrices;    // [experts, outputs, inputs]
  const float* biases;  // [experts, outputs], or null
  int outputs;
  int inputs;
  const int32_t* experts;
  const int32_t* tiles;
  int strips;
  Output* output;  // [choices, outputs]

  // One task's part, as tile_product.h wants it.
  struct Tile {
    static constexpr int columns = expert_strip_outputs;

    const ExpertProduct& all;
    const int32_t* choices;
    int64_t expert_start;  // among the outputs of all experts
    int first_output;

    PATCHSWEEP_ON_DEVICE bool has_row(int i) const { return choices[i] != no_row; }
    PATCHSWEEP_ON_DEVICE bool has_column(int j) const { return first_output + j < all.outputs; }

    PATCHSWEEP_ON_DEVICE PlainRows<Operand> row(int i) const {
      return all.x.after(int64_t{divide(choices[i], all.choices_per_row).quotient} * all.inputs);
    }

    PATCHSWEEP_ON_DEVICE auto column(int j) const {
      return all.matrices.after((expert_start + first_output + j) * all.inputs);
    }

    PATCHSWEEP_ON_DEVICE void put(int i, int j, float sum) const {
      if (all.biases != nullptr) sum += all.biases[expert_start + first_output + j];
      store(sum, all.output[int64_t{choices[i]} * all.outputs + first_output + j]);
    }
  };

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const auto [tile, strip] = divide(task, strips);
    const int32_t* const choices = tiles + int64_t{tile} * tile_rows;
    if (choices[0] == no_row) return;
    const int64_t expert_start = int64_t{experts[choices[0]]} * outputs;
    multiply_tile<Operand>(Tile{*this, choices, expert_start, strip * expert_strip_outputs}, inputs, team);
  }
};

// A task is one row, which adds its experts' outputs in the order of its own choices.
struct AddExperts {
  static constexpr int team_size = block_size;
  static constexpr int pack_size = 4;

  const float* outputs;  // [choices, width]
  const int32_t* experts;
  const float* weights;
  int count;
  int active;
  int width;
  float* sums;

  bool has_whole_packs() const { return width % pack_size == 0; }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    PATCHSWEEP_KEEP_LOOP
    for (int i = team.lane * Team::pack; i < width; i += Team::size * Team::pack) {
      Pack<float, Team::pack> sum{};
      for (int64_t choice = row * active; choice < (row + 1) * active; ++choice) {
        const float weight = weights[row * count + experts[choice]];
        const auto output = load<Team::pack>(outputs + choice * width + i);
        for (int j = 0; j < Team::pack; ++j) sum[j] += weight * output[j];
      }
      store(sum, sums + row * width + i);
    }
  }
};

}  // namespace patchsweep::model::cuda
