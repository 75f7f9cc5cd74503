#pragma once

#include "src/model/backends/cuda/tile_product.h"

// The kernels of a quantised matrix that is no expert's. team.h says how to read them.

namespace patchsweep::model::cuda {

// A task is one row of the matrix.
template <class Operand>
struct Unpack {
  static constexpr int team_size = block_size;

  PackedRows matrix;
  int inputs;
  Operand* output;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t row, const Team& team) const {
    PATCHSWEEP_KEEP_LOOP
    for (int i = 8 * team.lane; i < inputs; i += 8 * Team::size) {
      Pack<float, 8> eight = matrix.exact_from(row * inputs + i);
      PATCHSWEEP_UNROLL
      for (float& number : eight.numbers) number = matrix.rounded(number);
      store(eight, output + row * inputs + i);
    }
  }
};

// A product that unpacks as it goes. A task is one tile of rows times one strip of outputs. The strips are
// narrow, so that the few rows of a decode step still give every multiprocessor work.
template <class Operand, class Output>
struct PackedProduct {
  static constexpr int team_size = warp_size;
  static constexpr int strip_outputs = 16;

  PlainRows<Operand> x;
  int rows;
  PackedRows matrix;
  int outputs;
  int inputs;
  int tiles;       // of rows; those of one strip are neighbours, and so share its codes in the cache
  Output* output;  // [rows, outputs]

  // One task's part, as tile_product.h wants it.
  struct Tile {
    static constexpr int columns = strip_outputs;

    const PackedProduct& all;
    int first_row;
    int first_output;

    PATCHSWEEP_ON_DEVICE bool has_row(int i) const { return first_row + i < all.rows; }
    PATCHSWEEP_ON_DEVICE bool has_column(int j) const { return first_output + j < all.outputs; }
    PATCHSWEEP_ON_DEVICE auto row(int i) const { return all.x.after(int64_t{first_row + i} * all.inputs); }
    PATCHSWEEP_ON_DEVICE auto column(int j) const {
      return all.matrix.after(int64_t{first_output + j} * all.inputs);
    }
    PATCHSWEEP_ON_DEVICE void put(int i, int j, float sum) const {
      store(sum, all.output[int64_t{first_row + i} * all.outputs + first_output + j]);
    }
  };

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const auto [strip, tile] = divide(task, tiles);
    multiply_tile<Operand>(Tile{*this, tile * tile_rows, strip * strip_outputs}, inputs, team);
  }
};

}  // namespace patchsweep::model::cuda
