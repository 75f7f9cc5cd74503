// Included once for each instruction set, so its guard toggles as Highway asks.
#if defined(PATCHSWEEP_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PATCHSWEEP_TILE_INL_H
#undef PATCHSWEEP_TILE_INL_H
#else
#define PATCHSWEEP_TILE_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstdint>
#include <numbers>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace patchsweep::model::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
inline constexpr hn::ScalableTag<float> floats;
using Vector = hn::Vec<decltype(floats)>;
inline constexpr int64_t lanes = hn::MaxLanes(floats);
inline constexpr int64_t width = 2 * lanes;

// A tile's sums take two registers a row, and must leave three free.
inline constexpr int64_t tile_rows = HWY_REGISTERS >= 32 ? 12 : 6;

// A tile that unpacks its weights needs more of the registers for that.
inline constexpr int64_t unpacking_rows = HWY_REGISTERS >= 32 ? 8 : 4;

// One step of a panel.
HWY_INLINE void load_pair(const float* from, Vector& left, Vector& right) {
  left = hn::LoadU(floats, from);
  right = hn::LoadU(floats, from + lanes);
}

// bfloat16 is the upper half of a float32, so widening it is exact.
HWY_INLINE void load_pair(const uint16_t* from, Vector& left, Vector& right) {
  const hn::RebindToUnsigned<decltype(floats)> words;
  const auto both = hn::BitCast(words, hn::LoadU(hn::Repartition<uint16_t, decltype(floats)>(), from));
  left = hn::BitCast(floats, hn::ShiftLeft<16>(both));
  right = hn::BitCast(floats, hn::And(both, hn::Set(words, 0xFFFF0000U)));
}

// Two bfloat16 numbers in the place of one float32. Vectors of floats carry them unchanged to `multiply_add`.
struct Pair {
  hwy::bfloat16_t first;
  hwy::bfloat16_t second;
};

HWY_INLINE void load_pair(const Pair* from, Vector& left, Vector& right) {
  const hn::Repartition<hwy::bfloat16_t, decltype(floats)> halves;
  left = hn::BitCast(floats, hn::LoadU(halves, &from->first));
  right = hn::BitCast(floats, hn::LoadU(halves, &from[lanes].first));
}

template <class Number>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
  if constexpr (std::is_same_v<Number, Pair>) {
    const hn::Repartition<hwy::bfloat16_t, decltype(floats)> halves;
    Vector other_sum = hn::Zero(floats);  // which a processor's own instruction leaves alone
    sum =
        hn::ReorderWidenMulAccumulate(floats, hn::BitCast(halves, a), hn::BitCast(halves, b), sum, other_sum);
    return hn::RearrangeToOddPlusEven(sum, other_sum);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// A stride that the compiler knows. It then needs no register, and no arithmetic in the loop.
template <int64_t Stride>
using Fixed = std::integral_constant<int64_t, Stride>;

// c[row, width] = the sum over steps of a[row, step] * b[step, width].
template <class Number, class RowStride, class StepStride>
struct Tile {
  using Factor = Number;

  const float* a;
  RowStride a_row_stride;
  StepStride a_step_stride;
  const Number* b;
  int64_t steps;
  float* c;
  int64_t c_stride;
  bool adds = false;  // to what c holds
  // Memory to fetch meanwhile: `ahead_stride` more bytes at each step.
  const void* ahead = b;
  int64_t ahead_stride = 0;
};

template <int64_t Rows>
HWY_INLINE void store_sums(const Vector (&sums)[Rows][2], float* first, int64_t stride, bool adds) {
  HWY_UNROLL(24)
  for (int64_t i = 0; i < 2 * Rows; ++i) {
    float* c = first + i / 2 * stride + i % 2 * lanes;
    hn::StoreU(adds ? hn::Add(sums[i / 2][i % 2], hn::LoadU(floats, c)) : sums[i / 2][i % 2], floats, c);
  }
}

template <int64_t Rows, class AnyTile>
HWY_NOINLINE void multiply_rows(const AnyTile& tile) {
  Vector sums[Rows][2];
  HWY_UNROLL(12)
  for (int64_t row = 0; row < Rows; ++row) sums[row][0] = sums[row][1] = hn::Zero(floats);
  const float* a = tile.a;
  const auto* ahead = static_cast<const char*>(tile.ahead);
  const auto* const end = tile.b + tile.steps * width;
  HWY_UNROLL(4)
  for (const auto* b = tile.b; b != end; b += width, a += tile.a_step_stride, ahead += tile.ahead_stride) {
    hwy::Prefetch(ahead);
    Vector left;
    Vector right;
    load_pair(b, left, right);
    HWY_UNROLL(12)
    for (int64_t row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(floats, a[row * tile.a_row_stride]);
      sums[row][0] = multiply_add<typename AnyTile::Factor>(factor, left, sums[row][0]);
      sums[row][1] = multiply_add<typename AnyTile::Factor>(factor, right, sums[row][1]);
    }
  }
  store_sums(sums, tile.c, tile.c_stride, tile.adds);
}

template <int64_t Most = tile_rows, class AnyTile>
HWY_INLINE void multiply_few_rows(const AnyTile& tile, int64_t rows) {
  if (rows == Most) return multiply_rows<Most>(tile);
  if constexpr (Most > 1) multiply_few_rows<Most - 1>(tile, rows);
}

// Any number of rows, in tiles of like height: a low one cannot keep the multipliers busy.
template <class AnyTile>
HWY_INLINE void multiply_tiles(AnyTile tile, int64_t rows) {
  for (int64_t tiles = (rows + tile_rows - 1) / tile_rows; tiles > 0; --tiles) {
    const int64_t height = rows == tiles * tile_rows ? tile_rows : (rows + tiles - 1) / tiles;
    multiply_few_rows(tile, height);
    rows -= height;
    tile.a += height * tile.a_row_stride;
    tile.c += height * tile.c_stride;
    tile.ahead = static_cast<const char*>(tile.ahead) + tile.steps * tile.ahead_stride;
  }
}

// Each round interleaves the upper half of the rows with the lower half.
HWY_INLINE void transpose(Vector (&square)[lanes]) {
  HWY_UNROLL(4)
  for (int64_t round = 1; round < lanes; round *= 2) {
    Vector mixed[lanes];
    HWY_UNROLL(8)
    for (int64_t row = 0; row < lanes / 2; ++row) {
      mixed[2 * row] = hn::InterleaveWholeLower(floats, square[row], square[row + lanes / 2]);
      mixed[2 * row + 1] = hn::InterleaveWholeUpper(floats, square[row], square[row + lanes / 2]);
    }
    HWY_UNROLL(16)
    for (int64_t row = 0; row < lanes; ++row) square[row] = mixed[row];
  }
}

// exp(x) for x <= 0, within two units of the last place. It is exactly 1 at 0, and exactly 0 below -87.
// Softmax spends most of its time here, and the general function does twice the work to cover all floats.
HWY_INLINE Vector exp_of_negative(Vector x) {
  // x = n ln 2 + r, where n is whole and r is small. ln 2 comes in two parts, the first exact in a product.
  const Vector n = hn::Round(hn::Mul(x, hn::Set(floats, std::numbers::log2e_v<float>)));
  Vector r = hn::NegMulAdd(n, hn::Set(floats, 0.693359375F), x);
  r = hn::NegMulAdd(n, hn::Set(floats, -2.12194440e-4F), r);
  // Taylor's series for exp(r).
  Vector series = hn::Set(floats, 1.0F / 5040);
  HWY_UNROLL(7)
  for (const float coefficient : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, r, hn::Set(floats, coefficient));
  // 2 to the power of n is a float with that exponent.
  const hn::RebindToSigned<decltype(floats)> integers;
  const auto exponent = hn::Add(hn::ConvertInRangeTo(integers, n), hn::Set(integers, 127));
  const Vector result = hn::Mul(series, hn::BitCast(floats, hn::ShiftLeft<23>(exponent)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(floats, -87)), result);
}

// value * sigmoid(u)
HWY_INLINE Vector times_sigmoid(Vector value, Vector u) {
  // With e = exp(-|u|), sigmoid(u) is 1 / (1 + e) for a positive u, and e / (1 + e) for a negative one.
  const Vector odds = exp_of_negative(hn::Neg(hn::Abs(u)));
  const Vector numerator = hn::IfNegativeThenElse(u, hn::Mul(value, odds), value);
  return hn::Div(numerator, hn::Add(odds, hn::Set(floats, 1)));
}

// Calls `use(index, count)` for each vector's worth of numbers. The count is a constant in all calls but the
// last, so that loads and stores of so many are plain ones.
template <class Use>
HWY_INLINE void for_vectors(int64_t count, const Use& use) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) use(index, std::integral_constant<int64_t, lanes>());
  if (index < count) use(index, count - index);
}

HWY_INLINE Vector load(const float* from, int64_t count) {
  return count == lanes ? hn::LoadU(floats, from) : hn::LoadN(floats, from, count);
}

HWY_INLINE void store(Vector numbers, float* to, int64_t count) {
  count == lanes ? hn::StoreU(numbers, floats, to) : hn::StoreN(numbers, floats, to, count);
}

}  // namespace patchsweep::model::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
