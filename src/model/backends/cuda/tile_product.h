#pragma once

#include "src/model/backends/cuda/matrix_rows.h"

// One warp's part of a matrix product, whose rows may lie anywhere. A tile tells
//
//   columns                     how many it can have, which is a multiple of eight
//   has_row(i), has_column(j)   whether it has that row or column; it always has the first of each
//   row(i), column(j)           their numbers, as matrix_rows.h gives them
//   put(i, j, sum)              what to do with their dot product
//
// A sum has one order, wherever its row lies in the tile and whatever the other rows are.

namespace patchsweep::model::cuda {

inline constexpr int tile_rows = 32;

// A tensor core multiplies 16 rows by 8 columns, over 16 inputs. Each thread of the warp holds a few numbers
// of each, as PTX lays them out for mma.m16n8k16:
//
//   rows      lane / 4 and lane / 4 + 8, with four inputs that depend on lane % 4
//   columns   lane / 4, with the same four inputs
//   sums      of those two rows, for the columns 2 * (lane % 4) and the next
//
// A sum does not care which inputs those are. So a thread reads eight neighbouring ones at once, straight
// from memory, and they serve two products.
template <class Tile, class Team>
class TensorCoreTile {
 public:
  PATCHSWEEP_ON_DEVICE TensorCoreTile(const Tile& tile, const Team& team)
      : tile_(tile), team_(team), line_(team.lane / 4), part_(team.lane % 4) {
    // A row or a column that the tile lacks is read as the first, and its sums are dropped.
    PATCHSWEEP_UNROLL
    for (int i = 0; i < own_rows; ++i) rows_[i] = tile.row(tile.has_row(8 * i + line_) ? 8 * i + line_ : 0);
    PATCHSWEEP_UNROLL
    for (int j = 0; j < own_columns; ++j)
      columns_[j] = tile.column(tile.has_column(8 * j + line_) ? 8 * j + line_ : 0);
  }

  // `inputs` is a multiple of eight.
  PATCHSWEEP_ON_DEVICE void multiply(int inputs) {
    for (int step = 0; step < inputs; step += 32) add_products(step + 8 * part_, inputs);
    PATCHSWEEP_UNROLL
    for (int i = 0; i < own_rows; ++i) {
      PATCHSWEEP_UNROLL
      for (int j = 0; j < 2 * own_columns; ++j) {
        const int row = 8 * i + line_;
        const int column = 8 * (j / 2) + 2 * part_ + j % 2;
        if (tile_.has_row(row) && tile_.has_column(column))
          tile_.put(row, column, sums_[i / 2][j / 2][2 * (i % 2) + j % 2]);
      }
    }
  }

 private:
  static constexpr int own_rows = tile_rows / 8;
  static constexpr int own_columns = Tile::columns / 8;

  PATCHSWEEP_ON_DEVICE void add_products(int first, int inputs) {
    const auto read = [&](const auto& numbers) {
      return first < inputs ? numbers.eight_from(first) : EightNumbers{};
    };
    EightNumbers left[own_rows];
    EightNumbers right[own_columns];
    PATCHSWEEP_UNROLL
    for (int i = 0; i < own_rows; ++i) left[i] = read(rows_[i]);
    PATCHSWEEP_UNROLL
    for (int j = 0; j < own_columns; ++j) right[j] = read(columns_[j]);

    PATCHSWEEP_UNROLL
    for (int pair = 0; pair < 4; pair += 2) {
      PATCHSWEEP_UNROLL
      for (int i = 0; i < own_rows; i += 2) {
        const Pack<Pair, 4> rows{
            {left[i][pair], left[i + 1][pair], left[i][pair + 1], left[i + 1][pair + 1]}};
        PATCHSWEEP_UNROLL
        for (int j = 0; j < own_columns; ++j)
          team_.multiply_add(rows, Pack<Pair, 2>{{right[j][pair], right[j][pair + 1]}}, sums_[i / 2][j]);
      }
    }
  }

  const Tile& tile_;
  const Team& team_;
  int line_;
  int part_;
  PlainRows<Bfloat16> rows_[own_rows];
  decltype(tile_.column(0)) columns_[own_columns];
  Pack<float, 4> sums_[own_rows / 2][own_columns]{};
};

template <class Operand, class Tile, class Team>
PATCHSWEEP_ON_DEVICE void multiply_tile(const Tile& tile, int inputs, const Team& team) {
  if constexpr (std::is_same_v<Operand, Bfloat16> && requires { &Team::multiply_add; }) {
    if (inputs % 8 == 0) return TensorCoreTile<Tile, Team>(tile, team).multiply(inputs);
  }
  // Without tensor cores, the team takes one dot product at a time, which is many times slower.
  for (int i = 0; i < tile_rows && tile.has_row(i); ++i) {
    for (int j = 0; j < Tile::columns && tile.has_column(j); ++j) {
      const auto row = tile.row(i);
      const auto column = tile.column(j);
      float sum = 0;
      for (int input = team.lane; input < inputs; input += Team::size)
        sum += row.at(input) * column.at(input);
      sum = team.sum(sum);
      if (team.lane == 0) tile.put(i, j, sum);
    }
  }
}

}  // namespace patchsweep::model::cuda
