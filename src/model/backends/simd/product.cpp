#include <algorithm>
#include <vector>

#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/product.cpp"
#include <hwy/foreach_target.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::model::simd::HWY_NAMESPACE {

namespace {

// Where an output of a panel stands among the numbers of one step.
template <class Number>
constexpr int64_t place_of(int64_t output) {
  return std::is_same_v<Number, uint16_t> ? output % lanes * 2 + output / lanes : output;
}

// Turns a square of 32-bit words, from `lanes` rows of a matrix. Rows from `count` on are zeros.
template <class Number>
HWY_INLINE void load_columns(const Number* rows, int64_t count, int64_t row_length, Vector (&square)[lanes]) {
  const hn::Repartition<Number, decltype(floats)> numbers;
  HWY_UNROLL(16)
  for (int64_t row = 0; row < lanes; ++row)
    square[row] =
        row < count ? hn::BitCast(floats, hn::LoadU(numbers, rows + row * row_length)) : hn::Zero(floats);
  transpose(square);
}

template <class Number>
void pack(const Number* rows, int64_t count, int64_t steps, Number* panel) {
  const hn::RebindToUnsigned<decltype(floats)> words;
  const hn::Repartition<Number, decltype(floats)> numbers;
  constexpr int64_t per_vector = hn::MaxLanes(numbers);
  int64_t step = 0;
  for (; step + per_vector <= steps; step += per_vector) {
    Vector left[lanes];
    Vector right[lanes];
    load_columns(rows + step, count, steps, left);
    load_columns(rows + std::min(lanes, count - 1) * steps + step, count - lanes, steps, right);
    for (int64_t i = 0; i < lanes; ++i) {
      auto first = hn::BitCast(words, left[i]);
      auto second = hn::BitCast(words, right[i]);
      if constexpr (std::is_same_v<Number, uint16_t>) {
        // Each word holds two steps of one output, and must hold one step of two.
        const auto low_halves = hn::Set(words, 0xFFFFU);
        const auto even_step = hn::Or(hn::And(first, low_halves), hn::ShiftLeft<16>(second));
        second = hn::Or(hn::ShiftRight<16>(first), hn::AndNot(low_halves, second));
        first = even_step;
      }
      Number* const into = panel + step * width + 2 * i * per_vector;
      hn::StoreU(hn::BitCast(numbers, first), numbers, into);
      hn::StoreU(hn::BitCast(numbers, second), numbers, into + per_vector);
    }
  }
  for (; step < steps; ++step) {
    for (int64_t row = 0; row < width; ++row)
      panel[step * width + place_of<Number>(row)] = row < count ? rows[row * steps + step] : 0;
  }
}

// The result is good until this thread's next call.
template <class Number>
const float* widened(const Number* panel, int64_t steps) {
  alignas(64) thread_local std::array<float, longest_piece * width> wide;
  float* const into = wide.data();
  for (int64_t i = 0; i < steps * width; i += width) {
    Vector left;
    Vector right;
    load_pair(panel + i, left, right);
    hn::Store(left, floats, into + i);
    hn::Store(right, floats, into + i + lanes);
  }
  return into;
}

// The product of all the rows with one piece of one panel. So many bytes a step are fetched meanwhile.
template <class Number>
void multiply_staged(const StagedRows& rows, const Number* numbers, int64_t steps, const void* ahead,
                     int64_t step_bytes) {
  const int64_t tiles = (rows.count + tile_rows - 1) / tile_rows;
  multiply_tiles(
      Tile<Number, Fixed<staged_stride>, Fixed<1>>{.a = rows.x,
                                                   .b = numbers,
                                                   .steps = steps,
                                                   .c = rows.y,
                                                   .c_stride = rows.y_stride,
                                                   .adds = rows.adds,
                                                   .ahead = ahead,
                                                   .ahead_stride = (step_bytes + tiles - 1) / tiles},
      rows.count);
}

template <class Number>
void multiply_plain(const Product& product, int64_t output, int64_t piece, const StagedRows& rows) {
  const int64_t steps = product.panels.steps;
  const int64_t first = piece_start(steps, piece);
  const int64_t end = piece_start(steps, piece + 1);
  const Number* const panels =
      static_cast<const Number*>(product.panels.numbers) + product.first_output * steps;
  const Number* const panel = panels + output * steps + first * width;
  const Number* next = panel + steps * width;
  // After the last panel comes the first one's next piece, and in the end probably the next strip.
  if (output + width >= product.outputs) next = end < steps ? panels + end * width : next - first * width;
  const int64_t step_bytes = width * int64_t{sizeof(Number)};
  // Widening inside a tile takes two of its fourteen instructions. Where many tiles use a panel, and its
  // floats fit the first-level cache, it is quicker to widen it once.
  if (std::is_same_v<Number, uint16_t> && width < widest_panel && rows.count > 3 * tile_rows)
    return multiply_staged(rows, widened(panel, end - first), end - first, next, step_bytes);
  multiply_staged(rows, panel, end - first, next, step_bytes);
}

template <class Number>
void multiply_packed(const PackedPiece& piece, const StagedRows& rows) {
  const auto* const unpacked = static_cast<const Number*>(multiply_piece(piece, rows));
  if (rows.count <= unpacking_rows) return;
  StagedRows others = rows;
  others.x += unpacking_rows * staged_stride;
  others.y += unpacking_rows * rows.y_stride;
  others.count -= unpacking_rows;
  // The memory is kept busy all the while, since these rows fetch the second half of the next piece's codes.
  const int64_t steps = piece.inputs / (std::is_same_v<Number, Pair> ? 2 : 1);
  const int64_t half_bytes = piece.inputs * width * bits_of(piece.matrix.format.coding) / 16;
  const auto* const next = reinterpret_cast<const char*>(piece.matrix.words_at(piece.next));
  multiply_staged(others, unpacked, steps, next + half_bytes, half_bytes / steps);
}

template <class Number>
void multiply_panels(const Product& product) {
  const int64_t whole = product.outputs / width * width;
  std::vector<float> narrow(whole < product.outputs ? product.rows * width : 0);
  for (int64_t piece = 0; piece < pieces_of(product.panels.steps); ++piece) {
    for (int64_t output = 0; output < product.outputs; output += width) {
      const StagedRows rows{.x = product.x + piece * product.piece_stride,
                            .count = product.rows,
                            .y = output < whole ? product.y + output : narrow.data(),
                            .y_stride = output < whole ? product.y_stride : width,
                            .adds = piece > 0};
      if (product.packed == nullptr) {
        multiply_plain<Number>(product, output, piece, rows);
      } else {
        multiply_packed<Number>(piece_of(product, output, piece), rows);
      }
    }
  }
  for (int64_t row = 0; row < product.rows && !narrow.empty(); ++row)
    std::copy_n(&narrow[row * width], product.outputs - whole, product.y + row * product.y_stride + whole);
}

}  // namespace

int64_t panel_width() { return width; }

bool has_pair_products() { return HWY_NATIVE_DOT_BF16; }

void pack_panel(const void* rows, int64_t count, int64_t steps, Packing packing, void* panel) {
  if (packing == Packing::bfloat16)
    return pack(static_cast<const uint16_t*>(rows), count, steps, static_cast<uint16_t*>(panel));
  pack(static_cast<const uint32_t*>(rows), count, steps, static_cast<uint32_t*>(panel));
}

void unpack_row(const Panels& panels, int64_t row, float* into) {
  const int64_t panel_start = row / width * width * panels.steps;
  if (panels.packing == Packing::bfloat16) {
    const auto* const column =
        static_cast<const hwy::bfloat16_t*>(panels.numbers) + panel_start + place_of<uint16_t>(row % width);
    for (int64_t i = 0; i < panels.steps; ++i) into[i] = hwy::F32FromBF16(column[i * width]);
  } else if (panels.packing == Packing::bfloat16_pairs) {
    const auto* const column = static_cast<const Pair*>(panels.numbers) + panel_start + row % width;
    for (int64_t i = 0; i < panels.steps; ++i) {
      into[2 * i] = hwy::F32FromBF16(column[i * width].first);
      into[2 * i + 1] = hwy::F32FromBF16(column[i * width].second);
    }
  } else {
    const auto* const column = static_cast<const float*>(panels.numbers) + panel_start + row % width;
    for (int64_t i = 0; i < panels.steps; ++i) into[i] = column[i * width];
  }
}

void round_to_bfloat16(const float* x, int64_t count, float* into) {
  const hn::Rebind<hwy::bfloat16_t, decltype(floats)> narrow;
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    store(hn::PromoteTo(floats, hn::DemoteTo(narrow, load(x + i, n))), into + i, n);
  });
}

void round_to_pairs(const float* x, int64_t count, float* into) {
  const hn::Rebind<hwy::bfloat16_t, decltype(floats)> narrow;
  auto* const numbers = reinterpret_cast<hwy::bfloat16_t*>(into);
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const auto rounded = hn::DemoteTo(narrow, load(x + i, n));
    n == lanes ? hn::StoreU(rounded, narrow, numbers + i) : hn::StoreN(rounded, narrow, numbers + i, n);
  });
}

void multiply(const Product& product) {
  switch (product.panels.packing) {
    case Packing::float32: return multiply_panels<float>(product);
    case Packing::bfloat16: return multiply_panels<uint16_t>(product);
    case Packing::bfloat16_pairs: return multiply_panels<Pair>(product);
  }
}

}  // namespace patchsweep::model::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::model::simd {

void avoid_avx512() { hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_ZEN4); }

HWY_EXPORT(panel_width);
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

HWY_EXPORT(pack_panel);
void pack_panel(const void* rows, int64_t count, int64_t steps, Packing packing, void* panel) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(rows, count, steps, packing, panel);
}

HWY_EXPORT(unpack_row);
void unpack_row(const Panels& panels, int64_t row, float* into) {
  HWY_DYNAMIC_DISPATCH(unpack_row)(panels, row, into);
}

HWY_EXPORT(has_pair_products);
bool has_pair_products() { return HWY_DYNAMIC_DISPATCH(has_pair_products)(); }

HWY_EXPORT(round_to_bfloat16);
void round_to_bfloat16(const float* x, int64_t count, float* into) {
  HWY_DYNAMIC_DISPATCH(round_to_bfloat16)(x, count, into);
}

HWY_EXPORT(round_to_pairs);
void round_to_pairs(const float* x, int64_t count, float* into) {
  HWY_DYNAMIC_DISPATCH(round_to_pairs)(x, count, into);
}

HWY_EXPORT(multiply);
void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

}  // namespace patchsweep::model::simd
#endif
