#pragma once

#include <cstdint>

// Float32 kernels on raw numbers, for one thread. Highway compiles each for several instruction sets, and
// picks one at run time.
namespace patchsweep::simd {

// A packed matrix is [panels, inputs, panel_width]: each panel holds that many outputs, the last padded with
// zeros.
int64_t panel_width();

// rows: [count, inputs], with at most a panel's width of them.
void pack_panel(const float* rows, int64_t count, int64_t inputs, float* panel);

// y = x times the panels. An output is summed in one order whatever the other rows are.
struct Product {
  const float* x;
  int64_t x_stride;
  int64_t rows;
  int64_t inputs;
  const float* panels;
  int64_t outputs;
  float* y;
  int64_t y_stride;
};
void multiply(const Product& product);

// y = x / sqrt(mean(x²) + epsilon) * (weight + weight_offset)
void rms_norm(const float* x, const float* weight, float weight_offset, float epsilon, int64_t count,
              float* y);

// x = x * sigmoid(linear * x + cubic * x³) * up, which is SiLU or the tanh form of GELU. `up` may be null.
void sigmoid_gate(float* x, const float* up, float linear, float cubic, int64_t count);

// Turns number i of each head with number i + half.
void rotate(float* heads, int64_t count, int64_t half, const float* cos, const float* sin);

// x = exp((x - max(x)) * factor). Its first number becomes NaN if any was not finite.
void exponentiate(float* x, float factor, int64_t count);

// Keys from `begin` up to, but not including, `end`.
struct KeyRange {
  int64_t begin;
  int64_t end;
};

// One head of one token. The keys that it sees are merged into what `output` and `log_weight` hold.
struct Query {
  const float* numbers;
  KeyRange sees;
  float* output;
  float* log_weight;
};

// The keys and values of one head.
struct Keys {
  const float* keys;
  int64_t key_stride;
  const float* values;
  int64_t value_stride;
  int64_t head_dim;
  float scale;
  float cap;  // 0 is none
};

// At most a panel's width of queries.
void attend(const Query* queries, int64_t count, const Keys& keys);

}  // namespace patchsweep::simd
