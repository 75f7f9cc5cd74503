#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "src/model/backends/simd/simd.h"

// clang-format off
#define HWY_TARGET_INCLUDE "src/model/backends/simd/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/contrib/math/math-inl.h>
#include "src/model/backends/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace patchsweep::simd::HWY_NAMESPACE {

namespace {

constexpr float far_below = -1e30F;

float* scratch(int64_t count) {
  thread_local std::vector<float> numbers;
  if (std::ssize(numbers) < count + width) numbers.resize(count + width);
  return numbers.data() + (-reinterpret_cast<uintptr_t>(numbers.data()) / sizeof(float)) % width;
}

HWY_INLINE Vector finished(Vector score, const Keys& keys) {
  score = hn::Mul(score, hn::Set(floats, keys.scale));
  if (keys.cap == 0) return score;
  return hn::Mul(hn::Tanh(floats, hn::Div(score, hn::Set(floats, keys.cap))), hn::Set(floats, keys.cap));
}

// `mixed` is the sum of the values times exp(score - highest), and `total` the sum of those weights.
void merge(const Query& query, const float* mixed, int64_t stride, float highest, float total,
           int64_t head_dim) {
  const float top = std::max(highest, *query.log_weight);
  const float old_weight = std::exp(*query.log_weight - top);
  const float new_weight = std::exp(highest - top);
  const float sum = old_weight + new_weight * total;
  const float kept = old_weight / sum;
  const float taken = new_weight / sum;
  for (int64_t i = 0; i < head_dim; ++i) query.output[i] = kept * query.output[i] + taken * mixed[i * stride];
  *query.log_weight = top + std::log(sum);
}

// A vector runs along the head's numbers.
void attend_alone(const Query& query, const Keys& keys) {
  const int64_t count = query.sees.end - query.sees.begin;
  float* const mixed = scratch(keys.head_dim + count);
  float* const scores = mixed + keys.head_dim;
  for (int64_t i = 0; i < count; ++i) {
    const float* key = keys.keys + (query.sees.begin + i) * keys.key_stride;
    const float* value = keys.values + (query.sees.begin + i) * keys.value_stride;
    Vector sum = hn::Zero(floats);
    for_vectors(keys.head_dim, [&](int64_t at, auto n) HWY_ATTR {
      hwy::Prefetch(value + at);
      sum = hn::MulAdd(load(query.numbers + at, n), load(key + at, n), sum);
    });
    scores[i] = hn::ReduceSum(floats, sum);
  }
  for_vectors(count,
              [&](int64_t i, auto n) HWY_ATTR { store(finished(load(scores + i, n), keys), scores + i, n); });
  const float highest = *std::max_element(scores, scores + count);
  Vector total = hn::Zero(floats);
  for_vectors(count, [&](int64_t i, auto n) HWY_ATTR {
    const Vector weights = hn::Exp(floats, hn::Sub(load(scores + i, n), hn::Set(floats, highest)));
    store(weights, scores + i, n);
    total = hn::Add(total, hn::IfThenElseZero(hn::FirstN(floats, n), weights));
  });
  std::fill_n(mixed, keys.head_dim, 0.0F);
  for (int64_t i = 0; i < count; ++i) {
    const float* value = keys.values + (query.sees.begin + i) * keys.value_stride;
    const Vector weight = hn::Set(floats, scores[i]);
    for_vectors(keys.head_dim, [&](int64_t at, auto n) HWY_ATTR {
      store(hn::MulAdd(weight, load(value + at, n), load(mixed + at, n)), mixed + at, n);
    });
  }
  merge(query, mixed, 1, highest, hn::ReduceSum(floats, total), keys.head_dim);
}

using PerQuery = std::array<float, width>;

// Turns scores, [keys in `all`, width], into weights, with 0 for the keys that a query does not see.
void weigh(float* scores, const Query* queries, int64_t count, KeyRange all, const Keys& keys,
           PerQuery& highest, PerQuery& totals) {
  PerQuery begins{};
  PerQuery ends{};
  for (int64_t i = 0; i < count; ++i) {
    begins[i] = static_cast<float>(queries[i].sees.begin - all.begin);
    ends[i] = static_cast<float>(queries[i].sees.end - all.begin);
  }
  for (const int64_t half : {int64_t{0}, lanes}) {
    const Vector begin = hn::LoadU(floats, &begins[half]);
    const Vector end = hn::LoadU(floats, &ends[half]);
    Vector top = hn::Set(floats, far_below);
    for (int64_t key = 0; key < all.end - all.begin; ++key) {
      float* own = scores + key * width + half;
      const Vector index = hn::Set(floats, static_cast<float>(key));
      const Vector score = hn::IfThenElse(hn::And(hn::Ge(index, begin), hn::Lt(index, end)),
                                          finished(hn::LoadU(floats, own), keys), hn::Set(floats, far_below));
      hn::StoreU(score, floats, own);
      top = hn::Max(top, score);
    }
    Vector total = hn::Zero(floats);
    for (int64_t key = 0; key < all.end - all.begin; ++key) {
      float* own = scores + key * width + half;
      const Vector weight = hn::Exp(floats, hn::Sub(hn::LoadU(floats, own), top));
      hn::StoreU(weight, floats, own);
      total = hn::Add(total, weight);
    }
    hn::StoreU(top, floats, &highest[half]);
    hn::StoreU(total, floats, &totals[half]);
  }
}

// A vector runs along the queries. Both products are then tiles, and the softmax never crosses lanes.
void attend_together(const Query* queries, int64_t count, KeyRange all, const Keys& keys) {
  const int64_t key_count = all.end - all.begin;
  float* const panel = scratch((keys.head_dim + key_count) * width);  // the queries, and later their outputs
  float* const scores = panel + keys.head_dim * width;
  for (int64_t query = 0; query < width; ++query) {
    const float* numbers = queries[std::min(query, count - 1)].numbers;
    for (int64_t i = 0; i < keys.head_dim; ++i) panel[i * width + query] = numbers[i];
  }
  multiply_tiles({.a = keys.keys + all.begin * keys.key_stride,
                  .a_row_stride = keys.key_stride,
                  .a_step_stride = 1,
                  .b = panel,
                  .steps = keys.head_dim,
                  .c = scores,
                  .c_stride = width},
                 key_count);
  PerQuery highest;
  PerQuery totals;
  weigh(scores, queries, count, all, keys, highest, totals);
  constexpr int64_t keys_at_once = 64;  // whose values stay in the first-level cache
  for (int64_t first = 0; first < key_count; first += keys_at_once) {
    multiply_tiles({.a = keys.values + (all.begin + first) * keys.value_stride,
                    .a_row_stride = 1,
                    .a_step_stride = keys.value_stride,
                    .b = scores + first * width,
                    .steps = std::min(keys_at_once, key_count - first),
                    .c = panel,
                    .c_stride = width,
                    .adds = first > 0},
                   keys.head_dim);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (queries[i].sees.begin < queries[i].sees.end)
      merge(queries[i], panel + i, width, highest[i], totals[i], keys.head_dim);
  }
}

}  // namespace

void attend(const Query* queries, int64_t count, const Keys& keys) {
  KeyRange all{INT64_MAX, 0};
  int64_t seen = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto [begin, end] = queries[i].sees;
    if (begin >= end) continue;
    all = {std::min(all.begin, begin), std::max(all.end, end)};
    seen += end - begin;
  }
  // Tiles are several times as fast, but compute every lane with every key.
  if (seen > 0 && 4 * seen >= width * (all.end - all.begin))
    return attend_together(queries, count, all, keys);
  for (int64_t i = 0; i < count; ++i) {
    if (queries[i].sees.begin < queries[i].sees.end) attend_alone(queries[i], keys);
  }
}

}  // namespace patchsweep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace patchsweep::simd {

HWY_EXPORT(attend);
void attend(const Query* queries, int64_t count, const Keys& keys) {
  HWY_DYNAMIC_DISPATCH(attend)(queries, count, keys);
}

}  // namespace patchsweep::simd
#endif
