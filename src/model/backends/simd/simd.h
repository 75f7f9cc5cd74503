#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "src/arch/packing.h"

// Kernels on raw numbers, for one thread. Highway compiles each for several instruction sets, and
// picks one at run time.

namespace patchsweep::model::simd {

// Keeps the kernels from using AVX-512. Call it before any other function here.
void avoid_avx512();

// The number of floats in two of the processor's vectors.
int64_t panel_width();
inline constexpr int64_t widest_panel = 32;

// How a packed matrix, [panels, steps, panel_width], holds its numbers. Each panel has that many outputs, and
// the last is padded with zeros.
enum class Packing {
  float32,
  // A step is one input. Outputs i and i + panel_width / 2 share a 32-bit word, so that a shift and a mask
  // widen them.
  bfloat16,
  // A step is two inputs, which share a word, as the processors' bfloat16 products want them.
  bfloat16_pairs,
};

struct Panels {
  const void* numbers;
  int64_t steps;
  Packing packing;
};

// rows: [count, inputs], with at most a panel's width of them.
void pack_panel(const void* rows, int64_t count, int64_t steps, Packing packing, void* panel);
void unpack_row(const Panels& panels, int64_t row, float* into);

// In each word of eight MXFP4 codes, moves the even ones to the lower half, and the odd ones to the upper.
void part_codes(uint32_t* codes, int64_t count);

// An input of the panel that starts with this output.
struct PanelPlace {
  int64_t output;
  int64_t input;
};

// A quantised matrix. Its words are [panels, words of a row, width], as `pack_panel` leaves any 32-bit
// numbers, and in MXFP4 their codes are parted. Its scales and offsets are [panels, groups, width].
struct PackedPanels {
  arch::PackedFormat format;
  const uint32_t* words;
  const void* scales;
  const float* offsets;
  int64_t inputs;
  int64_t width;

  const uint32_t* words_at(PanelPlace place) const {
    return words + (place.output * inputs + place.input * width) / codes_per_word(format.coding);
  }

  int64_t scales_at(PanelPlace place) const {
    return place.output * inputs / format.group_size + place.input / format.group_size * width;
  }
};

// Some inputs of one of its panels.
struct PackedPiece {
  const PackedPanels& matrix;
  Packing packing;  // that it is unpacked to: float32, or pairs
  PanelPlace start;
  int64_t inputs;
  PanelPlace next;  // the start of the piece to fetch meanwhile
};

void unpack_piece(const PackedPiece& piece, void* into);

// For one of a product's pieces. The result is good until this thread's next call.
const void* unpacked_piece(const PackedPiece& piece);

// The rows that enter the product with one piece, and where their sums go.
struct StagedRows {
  const float* x;
  int64_t count;
  float* y;
  int64_t y_stride;
  bool adds;  // to what y holds
};

// Multiplies the first `unpacking_rows` rows. If there are more, it returns the unpacked piece for those,
// which is good until this thread's next call.
const void* multiply_piece(const PackedPiece& piece, const StagedRows& rows);

// A product goes through its steps in pieces, so that a block of rows stays in the second-level cache while
// the panels pass by. The rows are first copied to [pieces, rows, staged_stride], with a 32-bit word for each
// step. That stride is known to the compiler, and is no power of two, which would put all of a tile's rows
// into one set of the cache.
inline constexpr int64_t longest_piece = 640;
inline constexpr int64_t staged_stride = longest_piece + 16;
constexpr int64_t pieces_of(int64_t steps) { return (steps + longest_piece - 1) / longest_piece; }

// No piece starts within a word of codes.
constexpr int64_t piece_start(int64_t steps, int64_t piece) {
  constexpr int64_t word = 8;
  return std::min(steps, (steps + word - 1) / word * piece / pieces_of(steps) * word);
}

// Both round to the nearest bfloat16. The first keeps a word for each number, and the second puts two into
// one.
void round_to_bfloat16(const float* x, int64_t count, float* into);
void round_to_pairs(const float* x, int64_t count, float* into);

// y = x times some of the panels. An output is summed in one order whatever the other rows are.
struct Product {
  const float* x;  // staged
  int64_t piece_stride;
  int64_t rows;
  Panels panels;
  int64_t first_output;  // a panel's first
  int64_t outputs;
  float* y;
  int64_t y_stride;
  const PackedPanels* packed = nullptr;  // in place of the panels' numbers
};

// `output` is a panel's first, counted from the product's.
PackedPiece piece_of(const Product& product, int64_t output, int64_t piece);

void multiply(const Product& product);

// True if `multiply` has an instruction for pairs, as on AMD's processors from Zen 4 on. Elsewhere it is
// slower with them.
bool has_pair_products();

// Intel's processors have that instruction too, but at half the speed of float32. Their fast way takes only
// pairs.
bool has_amx();
void multiply_on_amx(const Product& product);

float dot(const float* x, const float* y, int64_t count);

// y += x * factor
void add(const float* x, float factor, int64_t count, float* y);

// y = x * factor * (weight + weight_offset)
void scale(const float* x, float factor, const float* weight, float weight_offset, int64_t count, float* y);

// x = x * sigmoid(linear * x + cubic * x³) * up, which is SiLU or the tanh form of GELU. `up` may be null.
void sigmoid_gate(float* x, const float* up, float linear, float cubic, int64_t count);

// x = x * sigmoid(gates)
void gate(float* x, const float* gates, bool has_one_gate, int64_t count);

// The activation `clamped_swiglu`, from 2 * count numbers. The results replace the first of them.
void clamped_swiglu(float* x, int64_t count);

// Turns number i of each head with number i + pairs, for each i below `pairs`.
void rotate(float* heads, int64_t count, int64_t head_dim, int64_t pairs, const float* cos, const float* sin);

// x = exp((x - max(x)) * factor). Its first number becomes NaN if any was not finite.
void exponentiate(float* x, float factor, int64_t count);

// The SiLU of the sum of each input times its row of the taps. A null input counts as zeros.
void convolve(std::span<const float* const> inputs, const float* taps, int64_t tap_stride, int64_t count,
              float* into);

// Some tokens' steps in one head of a recurrent layer. A state has the same bits however its tokens were
// divided among calls, and whether or not they were only replayed.
struct DeltaSteps {
  int64_t tokens;
  int64_t replayed;  // the first so many have no query, and get no output
  int64_t key_dim;
  int64_t columns;       // of a value, padded with zeros to whole panels
  const float* queries;  // these two are [tokens, key_dim]
  const float* keys;
  const float* values;  // [tokens, columns], as the outputs are
  const float* decays;
  const float* strengths;
  float* state;  // [columns / panel_width, key_dim, panel_width]
  float* outputs;
};
void take_steps(const DeltaSteps& steps);

// One head of one token.
struct Query {
  const float* numbers;
  float* output;
  const float* sink = nullptr;  // the head's, if it has one
};

// The keys and values of one head in one KV segment, each [keys, head_dim]. Query i sees those from begins[i]
// up to, but not including, ends[i].
struct Segment {
  const float* keys;
  const float* values;
  std::array<int32_t, widest_panel> begins{};
  std::array<int32_t, widest_panel> ends{};
};

struct AttentionOptions {
  int64_t head_dim;
  float scale;
  float cap;  // 0 is none
};

// At most a panel's width of queries, each of which sees at least one key. A query's result is the same to
// the last bit beside any others.
void attend(std::span<const Query> queries, std::span<const Segment> segments,
            const AttentionOptions& options);

}  // namespace patchsweep::model::simd
