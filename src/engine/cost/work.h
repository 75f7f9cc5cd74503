#pragma once

#include <array>

#include "src/arch/architecture.h"
#include "src/model/batch.h"

namespace patchsweep::engine {

// A matrix product of few rows waits for its weights, and one of many for its arithmetic. So products are
// counted at these numbers of rows, and one that lies between two is shared between them.
inline constexpr std::array<int64_t, 5> product_rows{1, 4, 16, 64, 256};

// What forward passes ask of a device, in terms that each take a steady time.
struct Work {
  std::array<double, product_rows.size()> weights{};  // that are multiplied by so many rows
  double further_products = 0;                        // multiplications for the rows beyond the most of those
  double expert_products = 0;   // those multiplications that are with experts, for any number of rows
  double attention = 0;         // multiplications of queries, keys and values
  double decode_attention = 0;  // those of them that are in decode steps
  double unaided =
      0;  // multiplications in recurrent layers and in the widest heads, where a GPU uses no tensor cores
  double keys = 0;    // numbers that attention reads from the KV pool; rows that share a key read it once
  double stages = 0;  // each starts a few kernels, and ends in a sum over the group
  double rows = 0;    // that go through a stage, and so through its element-wise kernels
  double summed = 0;  // numbers in the sums over the group

  void add(const Work& other, double times = 1);
  void add_product(int64_t matrix_weights, int64_t batch_rows);
  void add_mlp(const arch::Architecture& model, const arch::LayerSpec& layer, int64_t batch_rows);
  void add_pass(const model::Batch& batch, const arch::Architecture& model);
};

// How fast a device is.
struct Speed {
  Work seconds_for_one;  // of each of the terms

  double seconds_for(const Work& work) const;
};

// The weights in one layer's attention, and in its MLP or in one of its experts.
int64_t attention_weights(const arch::Architecture& model, int layer);
int64_t mlp_weights(const arch::Architecture& model, const arch::LayerSpec& layer);

// How many experts so many rows are expected to touch, if each chooses at random.
double touched_experts(const arch::Experts& experts, int64_t rows);

}  // namespace patchsweep::engine
