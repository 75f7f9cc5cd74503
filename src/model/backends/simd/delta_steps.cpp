#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/delta_steps.cpp"
#include <hwy/foreach_target.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::model::simd::HWY_NAMESPACE {

namespace {

// A panel's width of columns. The columns of a state do not touch each other.
struct Columns {
  Vector left;
  Vector right;

  HWY_INLINE void add(float factor, const Columns& other) {
    left = hn::MulAdd(hn::Set(floats, factor), other.left, left);
    right = hn::MulAdd(hn::Set(floats, factor), other.right, right);
  }

  HWY_INLINE Columns times(float factor) const {
    return {hn::Mul(left, hn::Set(floats, factor)), hn::Mul(right, hn::Set(floats, factor))};
  }

  HWY_INLINE void store_at(float* into) const {
    hn::StoreU(left, floats, into);
    hn::StoreU(right, floats, into + lanes);
  }
};

HWY_INLINE Columns zero_columns() { return {hn::Zero(floats), hn::Zero(floats)}; }

HWY_INLINE Columns columns_at(const float* from) {
  return {hn::LoadU(floats, from), hn::LoadU(floats, from + lanes)};
}

// One pass over the strip takes a token's step, and finds what the state then recalls for the next token's
// key. `recalled` is that for this token's.
template <bool Reads>
HWY_INLINE Columns take_step(const DeltaSteps& steps, int64_t token, int64_t column, float* strip,
                             const Columns& recalled) {
  const float* const key = steps.keys + token * steps.key_dim;
  const float* const next_key = token + 1 < steps.tokens ? key + steps.key_dim : key;
  const float* const query = steps.queries + token * steps.key_dim;
  const float decay = steps.decays[token];
  Columns error = columns_at(steps.values + token * steps.columns + column);
  error.add(-decay, recalled);
  const Columns change = error.times(steps.strengths[token]);
  Columns next = zero_columns();
  Columns output = zero_columns();
  HWY_UNROLL(4)
  for (int64_t i = 0; i < steps.key_dim; ++i) {
    Columns row = columns_at(strip + i * width).times(decay);
    row.add(key[i], change);
    row.store_at(strip + i * width);
    next.add(next_key[i], row);
    if (Reads) output.add(query[i], row);
  }
  if (Reads) output.store_at(steps.outputs + token * steps.columns + column);
  return next;
}

}  // namespace

void take_steps(const DeltaSteps& steps) {
  for (int64_t column = 0; column < steps.columns; column += width) {
    float* const strip = steps.state + column * steps.key_dim;
    Columns recalled = zero_columns();
    for (int64_t i = 0; i < steps.key_dim; ++i) recalled.add(steps.keys[i], columns_at(strip + i * width));
    for (int64_t token = 0; token < steps.tokens; ++token) {
      recalled = token < steps.replayed ? take_step<false>(steps, token, column, strip, recalled)
                                        : take_step<true>(steps, token, column, strip, recalled);
    }
  }
}

void convolve(std::span<const float* const> inputs, const float* taps, int64_t tap_stride, int64_t count,
              float* into) {
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    Vector sum = hn::Zero(floats);
    for (int64_t tap = 0; tap < std::ssize(inputs); ++tap) {
      if (inputs[tap] != nullptr)
        sum = hn::MulAdd(load(inputs[tap] + i, n), load(taps + tap * tap_stride + i, n), sum);
    }
    store(times_sigmoid(sum, sum), into + i, n);
  });
}

}  // namespace patchsweep::model::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::model::simd {

HWY_EXPORT(take_steps);
void take_steps(const DeltaSteps& steps) { HWY_DYNAMIC_DISPATCH(take_steps)(steps); }

HWY_EXPORT(convolve);
void convolve(std::span<const float* const> inputs, const float* taps, int64_t tap_stride, int64_t count,
              float* into) {
  HWY_DYNAMIC_DISPATCH(convolve)(inputs, taps, tap_stride, count, into);
}

}  // namespace patchsweep::model::simd
#endif
