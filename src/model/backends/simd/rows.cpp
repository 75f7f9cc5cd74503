#include <cmath>

#include <algorithm>

#include "src/arch/architecture.h"
#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/rows.cpp"
#include <hwy/foreach_target.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::model::simd::HWY_NAMESPACE {

float dot(const float* x, const float* y, int64_t count) {
  Vector sum = hn::Zero(floats);
  for_vectors(count,
              [&](int64_t i, auto n) HWY_ATTR { sum = hn::MulAdd(load(x + i, n), load(y + i, n), sum); });
  return hn::ReduceSum(floats, sum);
}

void add(const float* x, float factor, int64_t count, float* y) {
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    store(hn::MulAdd(load(x + i, n), hn::Set(floats, factor), load(y + i, n)), y + i, n);
  });
}

void scale(const float* x, float factor, const float* weight, float weight_offset, int64_t count, float* y) {
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector gain = hn::Add(load(weight + i, n), hn::Set(floats, weight_offset));
    store(hn::Mul(hn::Mul(load(x + i, n), hn::Set(floats, factor)), gain), y + i, n);
  });
}

void sigmoid_gate(float* x, const float* up, float linear, float cubic, int64_t count) {
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector value = load(x + i, n);
    const Vector slope = hn::MulAdd(hn::Mul(value, value), hn::Set(floats, cubic), hn::Set(floats, linear));
    const Vector active = times_sigmoid(value, hn::Mul(value, slope));
    store(up == nullptr ? active : hn::Mul(active, load(up + i, n)), x + i, n);
  });
}

void gate(float* x, const float* gates, bool has_one_gate, int64_t count) {
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    store(times_sigmoid(load(x + i, n), has_one_gate ? hn::Set(floats, *gates) : load(gates + i, n)), x + i,
          n);
  });
}

void clamped_swiglu(float* x, int64_t count) {
  const Vector limit = hn::Set(floats, arch::swiglu_limit);
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector first = load(x + 2 * i, std::min<int64_t>(2 * n, lanes));
    const Vector second = load(x + 2 * i + lanes, std::max<int64_t>(2 * n - lanes, 0));
    // These comparisons keep a NaN, which a minimum might drop.
    const auto at_most = [&](Vector value)
                             HWY_ATTR { return hn::IfThenElse(hn::Gt(value, limit), limit, value); };
    const Vector gate = at_most(hn::ConcatEven(floats, second, first));
    const Vector up = hn::Neg(at_most(hn::Neg(at_most(hn::ConcatOdd(floats, second, first)))));
    const Vector active = times_sigmoid(gate, hn::Mul(gate, hn::Set(floats, arch::swiglu_slope)));
    store(hn::Mul(active, hn::Add(up, hn::Set(floats, 1))), x + i, n);
  });
}

void rotate(float* heads, int64_t count, int64_t head_dim, int64_t pairs, const float* cos,
            const float* sin) {
  for (float* head = heads; head != heads + count * head_dim; head += head_dim) {
    for_vectors(pairs, [&](int64_t i, auto n) HWY_ATTR {
      const Vector first = load(head + i, n);
      const Vector second = load(head + pairs + i, n);
      store(hn::NegMulAdd(second, load(sin + i, n), hn::Mul(first, load(cos + i, n))), head + i, n);
      store(hn::MulAdd(first, load(sin + i, n), hn::Mul(second, load(cos + i, n))), head + pairs + i, n);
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
    store(exp_of_negative(hn::Mul(hn::Sub(load(x + i, n), highest), hn::Set(floats, factor))), x + i, n);
  });
  x[0] += hn::ReduceSum(floats, zero_if_finite);
}

}  // namespace patchsweep::model::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::model::simd {

HWY_EXPORT(dot);
float dot(const float* x, const float* y, int64_t count) { return HWY_DYNAMIC_DISPATCH(dot)(x, y, count); }

HWY_EXPORT(add);
void add(const float* x, float factor, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(add)(x, factor, count, y);
}

HWY_EXPORT(scale);
void scale(const float* x, float factor, const float* weight, float weight_offset, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(scale)(x, factor, weight, weight_offset, count, y);
}

HWY_EXPORT(sigmoid_gate);
void sigmoid_gate(float* x, const float* up, float linear, float cubic, int64_t count) {
  HWY_DYNAMIC_DISPATCH(sigmoid_gate)(x, up, linear, cubic, count);
}

HWY_EXPORT(gate);
void gate(float* x, const float* gates, bool has_one_gate, int64_t count) {
  HWY_DYNAMIC_DISPATCH(gate)(x, gates, has_one_gate, count);
}

HWY_EXPORT(clamped_swiglu);
void clamped_swiglu(float* x, int64_t count) { HWY_DYNAMIC_DISPATCH(clamped_swiglu)(x, count); }

HWY_EXPORT(rotate);
void rotate(float* heads, int64_t count, int64_t head_dim, int64_t pairs, const float* cos,
            const float* sin) {
  HWY_DYNAMIC_DISPATCH(rotate)(heads, count, head_dim, pairs, cos, sin);
}

HWY_EXPORT(exponentiate);
void exponentiate(float* x, float factor, int64_t count) {
  HWY_DYNAMIC_DISPATCH(exponentiate)(x, factor, count);
}

}  // namespace patchsweep::model::simd
#endif
