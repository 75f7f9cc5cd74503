#pragma once

#include "src/model/backends/cuda/team.h"
#include "src/model/batch_entries.h"

// The kernels around and in attention. team.h says how to read them.

namespace patchsweep::model::cuda {

// One rank's heads. A row of `qkv` holds the queries, then the keys, then the values.
struct HeadShape {
  int heads;
  int kv_heads;
  int head_dim;
  float clip;  // infinity is none

  PATCHSWEEP_ON_DEVICE int group() const { return heads / kv_heads; }
  PATCHSWEEP_ON_DEVICE int all_heads() const { return heads + 2 * kv_heads; }
  PATCHSWEEP_ON_DEVICE float clipped(float x) const { return x < -clip ? -clip : x > clip ? clip : x; }
};

// Queries are packed as [places, kv_heads, head_dim]. The heads of one row that share a key head take the
// places `first`, `first + stride` and so on, so to flash attention they are just more queries of that key
// head.
struct QueryPlace {
  int32_t first = 0;
  int32_t stride = 0;
};

// A task is the queries or the keys of one row.
struct SquareSums {
  static constexpr int team_size = block_size;

  const float* qkv;
  HeadShape shape;
  float query_factor;
  float key_factor;
  float* output;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const bool is_keys = task % 2 == 1;
    const float* const x =
        qkv + (task / 2 * shape.all_heads() + (is_keys ? shape.heads : 0)) * shape.head_dim;
    const int width = (is_keys ? shape.kv_heads : shape.heads) * shape.head_dim;
    float squares = 0;
    for (int i = team.lane; i < width; i += Team::size) squares += shape.clipped(x[i]) * shape.clipped(x[i]);
    squares = team.sum(squares);
    if (team.lane == 0) output[task] = squares * (is_keys ? key_factor : query_factor);
  }
};

// A task is one head of one row. Keys and values go into the pool. A query goes to each of its row's places,
// or without places to [rows, heads, head_dim].
template <class Operand>
struct RopeAndStore {
  static constexpr int team_size = warp_size;

  const float* qkv;
  HeadShape shape;
  const float* query_weight;  // both are null without a norm
  const float* key_weight;
  const float* mean_squares;  // [rows, 2] for a norm across heads, and null for one within each
  float weight_offset;
  float epsilon;
  int pairs;  // of a head's numbers that turn; 0 without rotary embeddings
  const float* cos;
  const float* sin;
  const int32_t* slots;
  int64_t pool_slots;
  Operand* keys;
  Operand* values;
  const int32_t* place_offsets;  // of each row's places
  const QueryPlace* places;
  Operand* queries;

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int64_t row = task / shape.all_heads();
    const auto column = static_cast<int>(task % shape.all_heads());
    const bool is_query = column < shape.heads;
    const bool is_value = column >= shape.heads + shape.kv_heads;
    const int head = is_query ? column : (column - shape.heads) % shape.kv_heads;
    const int dim = shape.head_dim;
    const float* const x = qkv + task * dim;

    const float* weight = is_value ? nullptr : is_query ? query_weight : key_weight;
    float factor = 1;
    if (weight != nullptr && mean_squares != nullptr) {
      factor = 1 / sqrtf(mean_squares[2 * row + (is_query ? 0 : 1)] + epsilon);
      weight += head * dim;
    } else if (weight != nullptr) {
      float squares = 0;
      for (int i = team.lane; i < dim; i += Team::size) squares += shape.clipped(x[i]) * shape.clipped(x[i]);
      factor = 1 / sqrtf(team.sum(squares) / static_cast<float>(dim) + epsilon);
    }

    for (int i = team.lane; i < dim; i += Team::size) {
      float value = normalized(x, i, factor, weight);
      if (i < 2 * pairs && !is_value) {
        const int64_t angle = row * pairs + i % pairs;
        const float partner =
            i < pairs ? -normalized(x, i + pairs, factor, weight) : normalized(x, i - pairs, factor, weight);
        value = value * cos[angle] + partner * sin[angle];
      }
      if (is_query) {
        store_query(value, row, head, i);
      } else {
        store(value, (is_value ? values : keys)[(head * pool_slots + slots[row]) * dim + i]);
      }
    }
  }

  PATCHSWEEP_ON_DEVICE float normalized(const float* x, int i, float factor, const float* weight) const {
    return weight == nullptr ? shape.clipped(x[i])
                             : shape.clipped(x[i]) * factor * (weight[i] + weight_offset);
  }

  PATCHSWEEP_ON_DEVICE void store_query(float value, int64_t row, int head, int i) const {
    if (places == nullptr) return store(value, queries[(row * shape.heads + head) * shape.head_dim + i]);
    for (int32_t part = place_offsets[row]; part < place_offsets[row + 1]; ++part) {
      const int64_t place = places[part].first + head % shape.group() * places[part].stride;
      store(value, queries[(place * shape.kv_heads + head / shape.group()) * shape.head_dim + i]);
    }
  }
};

// What one call of flash attention gave for the places from `first_place` on.
struct PartialAttention {
  const Bfloat16* outputs = nullptr;   // [places, kv_heads, head_dim]
  const float* log_sum_exp = nullptr;  // [kv_heads, places]
  int64_t first_place = 0;
  int64_t places = 0;
};

// A task is one head of one row, whose attention over each of its KV segments is weighted by that segment's
// share of the softmax (Juravsky et al., Hydragen, arXiv 2402.05099).
struct MergeAttention {
  static constexpr int team_size = warp_size;

  PartialAttention whole;   // over segments that a query sees all of
  PartialAttention causal;  // over a query's own segment; its places come after the others
  const int32_t* place_offsets;
  const QueryPlace* places;
  HeadShape shape;
  Bfloat16* output;

  struct Part {
    const Bfloat16* output;
    float log_sum_exp;
  };

  PATCHSWEEP_ON_DEVICE Part part_of(int32_t index, int head) const {
    const int64_t place = places[index].first + head % shape.group() * places[index].stride;
    const PartialAttention call = place < causal.first_place ? whole : causal;
    const int64_t own = place - call.first_place;
    const int kv_head = head / shape.group();
    return {call.outputs + (own * shape.kv_heads + kv_head) * shape.head_dim,
            call.log_sum_exp[kv_head * call.places + own]};
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int64_t row = task / shape.heads;
    const auto head = static_cast<int>(task % shape.heads);
    const int32_t first = place_offsets[row];
    const int32_t end = place_offsets[row + 1];
    float highest = -INFINITY;
    for (int32_t index = first; index < end; ++index)
      highest = fmaxf(highest, part_of(index, head).log_sum_exp);
    for (int i = team.lane; i < shape.head_dim; i += Team::size) {
      float total = 0;
      float mixed = 0;
      for (int32_t index = first; index < end; ++index) {
        const Part part = part_of(index, head);
        const float weight = expf(part.log_sum_exp - highest);
        total += weight;
        mixed += weight * widen(part.output[i]);
      }
      store(mixed / total, output[task * shape.head_dim + i]);
    }
  }
};

inline constexpr int largest_head = 256;

// Attention for what flash attention does not serve: float32, and Gemma-2's soft cap. A task is one head of
// one row, which walks its keys with an online softmax. It uses no tensor cores.
template <class Operand>
struct Attend {
  static constexpr int team_size = warp_size;
  static constexpr int keys_at_once = 4;  // whose loads overlap

  const Operand* queries;
  const Operand* keys;
  const Operand* values;
  int64_t pool_slots;
  const int32_t* range_offsets;  // of each row's ranges
  const KeyRange* ranges;
  HeadShape shape;
  float scale;
  float cap;  // 0 is none
  Operand* output;

  // A thread holds every `Team::size`th number of a head, in registers.
  template <class Team>
  struct Share {
    static constexpr int size = largest_head / Team::size;
    float numbers[size];
  };

  template <class Team>
  PATCHSWEEP_ON_DEVICE Share<Team> share_of(const Operand* head, const Team& team) const {
    Share<Team> share;
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      share.numbers[j] = i < shape.head_dim ? widen(head[i]) : 0;
    }
    return share;
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE float score_of(const Share<Team>& query, const Operand* key, const Team& team) const {
    const Share<Team> share = share_of(key, team);
    float dot = 0;
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) dot += query.numbers[j] * share.numbers[j];
    const float score = team.sum(dot) * scale;
    return cap == 0 ? score : cap * tanhf(score / cap);
  }

  template <class Team>
  PATCHSWEEP_ON_DEVICE void operator()(int64_t task, const Team& team) const {
    const int64_t row = task / shape.heads;
    const int64_t head_start = task % shape.heads / shape.group() * pool_slots;
    const Share<Team> query = share_of(queries + task * shape.head_dim, team);
    Share<Team> mixed{};
    float highest = -INFINITY;
    float total = 0;
    for (int32_t index = range_offsets[row]; index < range_offsets[row + 1]; ++index) {
      const KeyRange range = ranges[index];
      for (int32_t first = range.begin; first < range.end; first += keys_at_once) {
        int64_t starts[keys_at_once];
        float scores[keys_at_once];
        const float before = highest;
        PATCHSWEEP_UNROLL
        for (int k = 0; k < keys_at_once; ++k) {
          // Past the range's end it reads the first key again, and gives it no weight.
          const bool is_inside = first + k < range.end;
          starts[k] = (head_start + (is_inside ? first + k : first)) * shape.head_dim;
          const float score = score_of(query, keys + starts[k], team);
          scores[k] = is_inside ? score : -INFINITY;
          highest = fmaxf(highest, scores[k]);
        }
        const float shrink = expf(before - highest);
        total *= shrink;
        PATCHSWEEP_UNROLL
        for (int j = 0; j < Share<Team>::size; ++j) mixed.numbers[j] *= shrink;
        PATCHSWEEP_UNROLL
        for (int k = 0; k < keys_at_once; ++k) {
          const float weight = expf(scores[k] - highest);
          const Share<Team> value = share_of(values + starts[k], team);
          total += weight;
          PATCHSWEEP_UNROLL
          for (int j = 0; j < Share<Team>::size; ++j) mixed.numbers[j] += weight * value.numbers[j];
        }
      }
    }
    PATCHSWEEP_UNROLL
    for (int j = 0; j < Share<Team>::size; ++j) {
      const int i = team.lane + j * Team::size;
      if (i < shape.head_dim) store(mixed.numbers[j] / total, output[task * shape.head_dim + i]);
    }
  }
};

}  // namespace patchsweep::model::cuda
