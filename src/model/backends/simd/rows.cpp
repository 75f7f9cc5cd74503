#include <cmath>

#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/contrib/math/math-inl.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::simd::HWY_NAMESPACE {

void rms_norm(const float* x, const float* weight, float weight_offset, float epsilon, int64_t count,
              float* y) {
  Vector squares = hn::Zero(floats);
  for_vectors(count, [&](int64_t i, auto n)
                         HWY_ATTR { squares = hn::MulAdd(load(x + i, n), load(x + i, n), squares); });
  const Vector factor =
      hn::Set(floats, 1 / std::sqrt(hn::ReduceSum(floats, squares) / static_cast<float>(count) + epsilon));
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector gain = hn::Add(load(weight + i, n), hn::Set(floats, weight_offset));
    store(hn::Mul(hn::Mul(load(x + i, n), factor), gain), y + i, n);
  });
}

void sigmoid_gate(float* x, const float* up, float linear, float cubic, int64_t count) {
  constexpr float largest_exponent = 80;  // whose exponential a float still holds
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector value = load(x + i, n);
    const Vector slope = hn::MulAdd(hn::Mul(value, value), hn::Set(floats, -cubic), hn::Set(floats, -linear));
    const Vector odds = hn::Exp(floats, hn::Min(hn::Mul(value, slope), hn::Set(floats, largest_exponent)));
    const Vector active = hn::Div(value, hn::Add(odds, hn::Set(floats, 1)));
    store(up == nullptr ? active : hn::Mul(active, load(up + i, n)), x + i, n);
  });
}

void rotate(float* heads, int64_t count, int64_t half, const float* cos, const float* sin) {
  for (float* head = heads; head != heads + count * 2 * half; head += 2 * half) {
    for_vectors(half, [&](int64_t i, auto n) HWY_ATTR {
      const Vector first = load(head + i, n);
      const Vector second = load(head + half + i, n);
      store(hn::NegMulAdd(second, load(sin + i, n), hn::Mul(first, load(cos + i, n))), head + i, n);
      store(hn::MulAdd(first, load(sin + i, n), hn::Mul(second, load(cos + i, n))), head + half + i, n);
    });
  }
}

void exponentiate(float* x, float factor, int64_t count) {
  Vector highest = hn::Set(floats, x[0]);
  Vector zero_if_finite = hn::Zero(floats);
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector value = hn::IfThenElse(hn::FirstN(floats, n), load(x + i, n), highest);
    highest = hn::Max(highest, value);
    zero_if_finite = hn::MulAdd(value, hn::Zero(floats), zero_if_finite);
  });
  highest = hn::MaxOfLanes(floats, highest);
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    store(hn::Exp(floats, hn::Mul(hn::Sub(load(x + i, n), highest), hn::Set(floats, factor))), x + i, n);
  });
  x[0] += hn::ReduceSum(floats, zero_if_finite);
}

}  // namespace patchsweep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::simd {

HWY_EXPORT(rms_norm);
void rms_norm(const float* x, const float* weight, float weight_offset, float epsilon, int64_t count,
              float* y) {
  HWY_DYNAMIC_DISPATCH(rms_norm)(x, weight, weight_offset, epsilon, count, y);
}

HWY_EXPORT(sigmoid_gate);
void sigmoid_gate(float* x, const float* up, float linear, float cubic, int64_t count) {
  HWY_DYNAMIC_DISPATCH(sigmoid_gate)(x, up, linear, cubic, count);
}

HWY_EXPORT(rotate);
void rotate(float* heads, int64_t count, int64_t half, const float* cos, const float* sin) {
  HWY_DYNAMIC_DISPATCH(rotate)(heads, count, half, cos, sin);
}

HWY_EXPORT(exponentiate);
void exponentiate(float* x, float factor, int64_t count) {
  HWY_DYNAMIC_DISPATCH(exponentiate)(x, factor, count);
}

}  // namespace patchsweep::simd
#endif
