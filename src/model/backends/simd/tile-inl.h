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

HWY_BEFORE_NAMESPACE();
namespace patchsweep::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
inline constexpr hn::ScalableTag<float> floats;
using Vector = hn::Vec<decltype(floats)>;
inline constexpr int64_t lanes = hn::MaxLanes(floats);
inline constexpr int64_t width = 2 * lanes;

// A tile's sums take two registers a row, and must leave three free.
inline constexpr int64_t tile_rows = HWY_REGISTERS >= 32 ? 12 : 6;

// c[row, width] = the sum over steps of a[row, step] * b[step, width].
struct Tile {
  const float* a;
  int64_t a_row_stride;
  int64_t a_step_stride;
  const float* b;
  int64_t steps;
  float* c;
  int64_t c_stride;
  bool adds = false;  // to what c holds
  // Memory to fetch meanwhile: `ahead_stride` more numbers at each step.
  const float* ahead = b;
  int64_t ahead_stride = 0;
};

template <int64_t Rows>
HWY_NOINLINE void multiply_rows(const Tile& tile) {
  Vector sums[Rows][2];
  HWY_UNROLL(12)
  for (int64_t row = 0; row < Rows; ++row) sums[row][0] = sums[row][1] = hn::Zero(floats);
  const float* a = tile.a;
  const float* ahead = tile.ahead;
  const float* const end = tile.b + tile.steps * width;
  HWY_UNROLL(4)
  for (const float* b = tile.b; b != end; b += width, a += tile.a_step_stride, ahead += tile.ahead_stride) {
    hwy::Prefetch(ahead);
    const Vector left = hn::LoadU(floats, b);
    const Vector right = hn::LoadU(floats, b + lanes);
    HWY_UNROLL(12)
    for (int64_t row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(floats, a[row * tile.a_row_stride]);
      sums[row][0] = hn::MulAdd(factor, left, sums[row][0]);
      sums[row][1] = hn::MulAdd(factor, right, sums[row][1]);
    }
  }
  HWY_UNROLL(24)
  for (int64_t i = 0; i < 2 * Rows; ++i) {
    float* c = tile.c + i / 2 * tile.c_stride + i % 2 * lanes;
    hn::StoreU(tile.adds ? hn::Add(sums[i / 2][i % 2], hn::LoadU(floats, c)) : sums[i / 2][i % 2], floats, c);
  }
}

template <int64_t Most = tile_rows>
HWY_INLINE void multiply_few_rows(const Tile& tile, int64_t rows) {
  if (rows == Most) return multiply_rows<Most>(tile);
  if constexpr (Most > 1) multiply_few_rows<Most - 1>(tile, rows);
}

// Any number of rows, in tiles of like height: a low one cannot keep the multipliers busy.
HWY_INLINE void multiply_tiles(Tile tile, int64_t rows) {
  for (int64_t tiles = (rows + tile_rows - 1) / tile_rows; tiles > 0; --tiles) {
    const int64_t height = rows == tiles * tile_rows ? tile_rows : (rows + tiles - 1) / tiles;
    multiply_few_rows(tile, height);
    rows -= height;
    tile.a += height * tile.a_row_stride;
    tile.c += height * tile.c_stride;
    tile.ahead += tile.steps * tile.ahead_stride;
  }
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

}  // namespace patchsweep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
